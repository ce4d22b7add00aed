"""One query a row, attending to its pages: the reference kernel, and the trial of the fast one."""

from collections.abc import Collection
from functools import partial

import torch
from torch import Tensor

from azr.model.attention import LayerShape, LayerSpec
from azr.model.fast_parts import FastPart, noise, require_close
from azr.model.policy import Policy
from azr.sampler.paged.cache import PagedKernel, Spans
from azr.sampler.paged.pages import PAGE

_GATHERED_CELLS = 1 << 17  # the reference copies this many keys and values at a time
_TRIED_WIDTHS = (4, 64, 512)  # pages a row, at start-up


def reference_kernel(
    layer: LayerSpec, query: Tensor, keys: Tensor, values: Tensor, spans: Spans
) -> Tensor:
    """Copy each row's pages out of the cache, and attend to them under a mask."""
    cells = torch.arange(spans.table.shape[1] * PAGE, device=query.device)
    rows, outputs = max(1, _GATHERED_CELLS // len(cells)), []
    for its_query, table, first, end in zip(*(x.split(rows) for x in (query, *spans)), strict=True):
        # [row, KV head, cell or query head, head size]
        key, value = (
            x.unflatten(0, (-1, PAGE))
            .index_select(0, table.flatten())
            .view(len(table), len(cells), *x.shape[1:])
            .transpose(1, 2)
            for x in (keys, values)
        )
        scores = (its_query.unflatten(1, (key.shape[1], -1)) @ key.mT).float() * layer.scale
        unseen = (cells < first[:, None]) | (cells >= end[:, None])
        weights = layer.capped(scores).masked_fill(unseen[:, None, None], -torch.inf).softmax(-1)
        outputs.append((weights.to(value.dtype) @ value).flatten(1, 2))
    return torch.cat(outputs)


def triton_kernel(
    layer: LayerSpec, query: Tensor, keys: Tensor, values: Tensor, spans: Spans
) -> Tensor:
    from azr.sampler.paged.triton_kernel import attend  # only CUDA builds of torch bring Triton

    return attend(query, keys, values, *spans, layer.scale, layer.softcap, PAGE)


class PagedAttention:
    """Chooses the kernel: Triton's on CUDA, for each width of table that has passed its trial."""

    def __init__(self, policy: Policy, layers: Collection[LayerShape]) -> None:
        self._device, self._layers = policy.device, layers
        self.part = (
            FastPart("attention in decoding", "Triton") if policy.kernels == "cuda" else None
        )
        for width in _TRIED_WIDTHS:
            self.kernel(width)

    def kernel(self, width: int) -> PagedKernel:
        if self.part and self.part.is_proven(f"{width * PAGE} tokens", partial(self._try, width)):
            return triton_kernel
        return reference_kernel

    def _try(self, width: int) -> None:
        """Try spans that are whole, short, ragged and windowed, on pages in no order."""
        cells = width * PAGE
        first = [0, 0, 5, PAGE - 1, cells // 2 + 3, cells - 1, 1, 0]
        end = [cells, 1, cells - 7, PAGE + 1, cells, cells, cells // 3, cells - PAGE]
        order = noise(self._device, torch.float32)(len(end), width).argsort().int()
        spans = Spans(order, *(torch.tensor(x, device=self._device) for x in (first, end)))
        for layer in self._layers:
            inputs = layer.trial_inputs(noise(self._device, layer.dtype), len(end), cells)
            with torch.autocast(self._device.type, enabled=False):
                query, keys, values = (x.float() for x in inputs)
                plain = reference_kernel(layer.spec, query, keys, values, spans)
            fast = triton_kernel(layer.spec, *inputs, spans)
            require_close(list(fast), list(plain), layer.dtype)
