"""Attention over one packed row of tokens, through transformers' attention interface.

The model's own code computes everything else. The `AttentionLayout` of each forward call says
which tokens attend to which: that is how a group's replies all read one copy of their prompt.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from azr.model.families import can_pack

PACKED_ATTENTION = "azr_packed"
_FEW_SCORES = 256 * 512  # for each head. Above this, keeping them all would take too much memory


class LayerSpec(NamedTuple):
    """How one layer attends."""

    number: int
    scale: float
    window: int | None = None  # a token sees only this many of the latest, counting itself
    softcap: float | None = None

    def capped(self, scores: Tensor) -> Tensor:
        return soft_cap(scores, self.softcap)


class LayerShape(NamedTuple):
    """All that a kernel is compiled for, and so all that its trial must cover."""

    spec: LayerSpec
    heads: int
    kv_heads: int
    head_size: int
    dtype: torch.dtype

    def trial_inputs(
        self, random: Callable[..., Tensor], queries: int, keys: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return queries, keys and values whose scores are large enough for a mistake to show."""
        gain = max(3, (self.spec.softcap or 0) / 8) / (self.spec.scale * self.head_size**0.5)
        key, value = (random(keys, self.kv_heads, self.head_size) for _ in range(2))
        return gain * random(queries, self.heads, self.head_size), key, value


class AttentionLayout(Protocol):
    """Computes attention for one forward call, and so decides which tokens see which."""

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Compute one layer's attention. All tensors have shape [tokens, heads, head size]."""
        ...


class ShapeRecorder:
    """A layout that attends to nothing, and notes the shape of each layer that calls it."""

    def __init__(self) -> None:
        self.layers: dict[int, LayerShape] = {}

    @property
    def distinct(self) -> list[LayerShape]:
        return list(dict.fromkeys(self.layers.values()))

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        spec, (_, kv_heads, size) = layer._replace(number=0), key.shape
        self.layers[layer.number] = LayerShape(spec, query.shape[1], kv_heads, size, key.dtype)
        return torch.zeros_like(query)


def soft_cap(values: Tensor, cap: float | None) -> Tensor:
    """Squeeze the values smoothly between -cap and cap, as Gemma 2 does."""
    return (values / cap).tanh() * cap if cap else values


def choose_attention(model: PreTrainedModel) -> None:
    """Switch the model to packed attention if its family supports it."""
    # cuDNN plans again for every new shape, and packed rows keep changing shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if can_pack(model.config.to_dict()):
        model.set_attn_implementation(PACKED_ATTENTION)
    elif getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")  # SDPA would leave the cap out, and vLLM applies it


def attend(
    layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Compute attention within one sequence of shape [tokens, heads, head size].

    Without a mask it is causal, and the queries are the last of the keys' tokens.
    """
    is_narrow_on_cpu = query.is_cpu and query.dtype != torch.float32
    if layer.softcap or (is_narrow_on_cpu and len(query) * len(key) <= _FEW_SCORES):
        return _attend_by_products(layer, query, key, value, mask)
    if is_narrow_on_cpu:  # the fused kernel is far slower in bfloat16 than in float32
        with torch.autocast("cpu", enabled=False):
            return attend(layer, query.float(), key.float(), value.float(), mask).to(query.dtype)
    if mask is None and len(key) > len(query):
        if query.is_cuda:  # this mask is never materialised, so flash attention can run
            mask = causal_lower_right(len(query), len(key))
        else:
            mask = _causal_mask(query, key)
    query, key, value = (x.transpose(0, 1)[None] for x in (query, key, value))
    if query.device.type != "cpu":  # not all the fused kernels take fewer KV heads
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    output = scaled_dot_product_attention(
        query,
        key,
        value,
        mask,
        is_causal=mask is None,
        scale=layer.scale,
        enable_gqa=query.shape[1] != key.shape[1],
    )
    return output[0].transpose(0, 1)


def _attend_by_products(
    layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> Tensor:
    """Compute attention as two batched matrix products, which keeps all the scores in memory.

    No fused kernel can cap the scores, and on a CPU in bfloat16 this is also twice as fast.
    """
    mask = _causal_mask(query, key) if mask is None else mask
    bias = torch.where(mask, query.new_zeros(()), -torch.inf)
    # [KV head, its query heads and their tokens, head size]
    grouped = (query * layer.scale).transpose(0, 1).reshape(key.shape[1], -1, query.shape[2])
    scores = layer.capped(grouped @ key.permute(1, 2, 0)).unflatten(1, (-1, len(query)))
    weights = (scores + bias).softmax(-1).to(value.dtype).flatten(1, 2)
    return (weights @ value.transpose(0, 1)).view(query.shape[1], len(query), -1).transpose(0, 1)


def _causal_mask(query: Tensor, key: Tensor) -> Tensor:
    return query.new_ones(len(query), len(key), dtype=torch.bool).tril(len(key) - len(query))


def _packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    layout: AttentionLayout,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    # Under autocast the rotary embedding leaves queries and keys in float32.
    query, key, value = (x[0].transpose(0, 1).to(value.dtype) for x in (query, key, value))
    assert isinstance(module.layer_idx, int)
    layer = LayerSpec(module.layer_idx, scaling, sliding_window, softcap)
    return layout.attend(layer, query, key, value)[None], None


AttentionInterface.register(PACKED_ATTENTION, _packed_attention)
