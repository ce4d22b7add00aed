"""Paged attention for decoding, which reads each row's pages where they lie.

torch's own paged kernel needs pages of 256 tokens, and has no soft cap.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

OPTIONS = {"num_warps": 4, "num_stages": 2}
_SMALLEST_TILE = 16  # what a matrix unit takes
_TILE_BYTES = 16_384  # of keys. Several tiles are in flight, and must fit in shared memory


def attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    first: Tensor,
    end: Tensor,
    scale: float,
    softcap: float | None,
    page: int,
) -> Tensor:
    query = query.contiguous()
    output, sizes = torch.empty_like(query), constants(query, keys, softcap, page)
    _attend[len(query), keys.shape[1]](
        query,
        keys,
        values,
        table,
        first,
        end,
        output,
        table.stride(0),
        scale,
        **sizes,
        **OPTIONS,
    )
    return output


def constants(query: Tensor, keys: Tensor, softcap: float | None, page: int) -> dict[str, Any]:
    """Return what the kernel is compiled for. No length is among them."""
    (_, heads, size), kv_heads = query.shape, keys.shape[1]
    size_tile = max(_SMALLEST_TILE, triton.next_power_of_2(size))
    return {
        "kv_heads": kv_heads,
        "group": heads // kv_heads,
        "size": size,
        "page": page,
        "softcap": softcap or 0.0,
        "group_tile": max(_SMALLEST_TILE, triton.next_power_of_2(heads // kv_heads)),
        "size_tile": size_tile,
        "key_tile": min(64, max(_SMALLEST_TILE, _TILE_BYTES // (size_tile * keys.element_size()))),
    }


@triton.jit  # type: ignore[untyped-decorator]
def _attend(  # type: ignore[no-untyped-def]
    queries,
    keys,
    values,
    table,
    firsts,
    ends,
    outputs,
    table_width,
    scale,
    kv_heads: tl.constexpr,
    group: tl.constexpr,
    size: tl.constexpr,
    page: tl.constexpr,
    softcap: tl.constexpr,
    group_tile: tl.constexpr,
    size_tile: tl.constexpr,
    key_tile: tl.constexpr,
):
    """One row, and the query heads of one KV head. The softmax is kept running over the tiles."""
    row, kv_head = tl.program_id(0), tl.program_id(1)
    heads, dims = tl.arange(0, group_tile), tl.arange(0, size_tile)
    own = ((row * kv_heads + kv_head) * group + heads[:, None]) * size + dims[None, :]
    is_own = (heads[:, None] < group) & (dims[None, :] < size)
    query = tl.load(queries + own, mask=is_own, other=0.0)
    first, end = tl.load(firsts + row).to(tl.int32), tl.load(ends + row).to(tl.int32)

    best = tl.full([group_tile], float("-inf"), tl.float32)
    total = tl.zeros([group_tile], tl.float32)
    output = tl.zeros([group_tile, size_tile], tl.float32)
    for start in range(first, end, key_tile):
        places = start + tl.arange(0, key_tile)
        is_seen = places < end
        pages = tl.load(table + row * table_width + places // page, mask=is_seen, other=0)
        cells = pages.to(tl.int64) * page + places % page
        stored = (cells[:, None] * kv_heads + kv_head) * size + dims[None, :]
        is_stored = is_seen[:, None] & (dims[None, :] < size)
        key = tl.load(keys + stored, mask=is_stored, other=0.0)
        value = tl.load(values + stored, mask=is_stored, other=0.0)

        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        if softcap > 0:
            scores = softcap * (2 * tl.sigmoid(2 * scores / softcap) - 1)  # tanh
        scores = tl.where(is_seen[None, :], scores, float("-inf"))
        new_best = tl.maximum(best, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_best[:, None]), tl.exp(best - new_best)
        total = total * fade + tl.sum(weights, 1)
        weighted = tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        output, best = output * fade[:, None] + weighted, new_best
    tl.store(outputs + own, (output / total[:, None]).to(query.dtype), mask=is_own)
