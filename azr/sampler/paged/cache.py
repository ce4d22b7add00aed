"""The keys and values in their pages, and the layouts that write and read them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from azr.model.attention import AttentionLayout, LayerShape, LayerSpec
from azr.sampler.paged.pages import PAGE


class Spans(NamedTuple):
    """What each row attends to: the cells from `first` up to `end`, counted along its pages."""

    table: Tensor  # [row, its pages in order]
    first: Tensor
    end: Tensor


# Takes the layer, each row's query, the layer's keys and values by cell, and the spans.
PagedKernel = Callable[[LayerSpec, Tensor, Tensor, Tensor, Spans], Tensor]


class PagedCache:
    """For each layer, [key or value, cell, KV head, head size]. It lasts, and grows as needed."""

    def __init__(self, layers: Mapping[int, LayerShape], device: torch.device) -> None:
        self.pages = 0
        self.layers = {
            number: torch.zeros(2, 0, x.kv_heads, x.head_size, dtype=x.dtype, device=device)
            for number, x in layers.items()
        }

    def grow(self, pages: int) -> None:
        """New cells are zeroed, because the reference kernel multiplies even masked ones."""
        for number, old in self.layers.items():
            self.layers[number] = old.new_zeros(2, pages * PAGE, *old.shape[2:])
            self.layers[number][:, : old.shape[1]] = old
        self.pages = pages

    def store(self, layer: LayerSpec, cells: Tensor, key: Tensor, value: Tensor) -> None:
        self.layers[layer.number][:, cells] = torch.stack([key, value])


@dataclass(frozen=True)
class PrefillLayout:
    """Attends as in training, and stores the row's tokens at `places` in the cache's `cells`."""

    layout: AttentionLayout
    cache: PagedCache
    places: Tensor
    cells: Tensor

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.cache.store(layer, self.cells, key[self.places], value[self.places])
        return self.layout.attend(layer, query, key, value)


class DecodeLayout:
    """One new token for each row, which is stored in the last cell of its span."""

    def __init__(self, paged: PagedCache, kernel: PagedKernel, spans: Spans) -> None:
        self._cache, self._kernel = paged, kernel
        last = spans.end - 1
        self._cells = spans.table.gather(1, last[:, None] // PAGE)[:, 0].long() * PAGE + last % PAGE

        @cache
        def within(window: int | None) -> Spans:
            return (
                spans._replace(first=spans.first.maximum(spans.end - window)) if window else spans
            )

        self._within = within

    def attend(self, layer: LayerSpec, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self._cache.store(layer, self._cells, key, value)
        keys, values = self._cache.layers[layer.number]
        return self._kernel(layer, query, keys, values, self._within(layer.window))
