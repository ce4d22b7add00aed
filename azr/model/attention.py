"""Attention over one packed row of tokens, through transformers' attention interface.

The model's own code computes everything else. The `AttentionLayout` of each forward call says
which tokens attend to which: that is how a group's replies all read one copy of their prompt.
"""

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from azr.model.families import can_pack

PACKED_ATTENTION = "azr_packed"


class AttentionLayout(Protocol):
    """Computes attention for one forward call, and so decides which tokens see which."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """Compute one layer's attention. All tensors have shape [tokens, heads, head size]."""
        ...


def choose_attention(model: PreTrainedModel) -> None:
    """Switch the model to packed attention if its family supports it."""
    # cuDNN plans again for every new shape, and packed rows keep changing shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if can_pack(model.config.to_dict()):
        model.set_attn_implementation(PACKED_ATTENTION)
    elif getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")  # SDPA would leave the cap out, and vLLM applies it


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: float, mask: Tensor | None = None
) -> Tensor:
    """Compute attention within one sequence of shape [tokens, heads, head size].

    Without a mask it is causal, and the queries are the last of the keys' tokens.
    """
    if mask is None and (earlier := len(key) - len(query)):
        if query.is_cuda:  # this mask is never materialised, so flash attention can run
            mask = causal_lower_right(len(query), len(key))
        else:
            mask = query.new_ones(len(query), len(key), dtype=torch.bool).tril(earlier)
    query, key, value = (x.transpose(0, 1)[None] for x in (query, key, value))
    if query.device.type != "cpu":  # not all the fused kernels take fewer KV heads
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    output = scaled_dot_product_attention(
        query,
        key,
        value,
        mask,
        is_causal=mask is None,
        scale=scale,
        enable_gqa=query.shape[1] != key.shape[1],
    )
    return output[0].transpose(0, 1)


def _packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    scaling: float,
    layout: AttentionLayout,
    **_: Any,
) -> tuple[Tensor, None]:
    # Under autocast the rotary embedding leaves queries and keys in float32.
    query, key, value = (x[0].transpose(0, 1).to(value.dtype) for x in (query, key, value))
    assert isinstance(module.layer_idx, int)
    return layout.attend(module.layer_idx, query, key, value, scaling)[None], None


AttentionInterface.register(PACKED_ATTENTION, _packed_attention)
