"""Lets vLLM's official wheel, which has no CPU kernels, run on a CPU.

The engine, the scheduler, the models and the loaders are vLLM's. Only the kernels are these.
"""

import torch
from vllm import _custom_ops as ops
from vllm.v1.worker.block_table import BlockTable
from vllm.v1.worker.cpu_worker import CPUWorker


class Worker(CPUWorker):
    def sleep(self, level=1):
        """A GPU loses its weights at level 2. Do so here too, so that a missed update shows."""
        for parameter in self.model_runner.get_model().parameters() if level == 2 else ():
            parameter.data.fill_(torch.nan)

    def wake_up(self, tags=None):
        pass


def map_slots(table, requests, starts, positions):
    owners = torch.repeat_interleave(starts[: requests + 1].diff().long())
    block, offset = (
        f(positions[: len(owners)], table.block_size) for f in (torch.floor_divide, torch.remainder)
    )
    table.slot_mapping.gpu[: len(owners)] = (
        table.block_table.gpu[owners, block] * table.block_size + offset
    )


def draw(logits, seeds):
    rows = zip(logits.softmax(-1), seeds.tolist(), strict=True)
    return torch.cat(
        [p.multinomial(1, generator=torch.Generator().manual_seed(s)) for p, s in rows]
    )


def store(key, value, key_cache, value_cache, slots, *_, **__):
    """A cache is [block, KV head, position in the block, head size]."""
    size = key_cache.shape[2]
    for cache, new in ((key_cache, key), (value_cache, value)):
        cache[slots // size, :, slots % size] = new[: len(slots)]


def attend(
    *, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **rest
):
    assert rest["causal"]
    window, softcap = rest["sliding_window"], rest["softcap"]
    starts = query_start_loc.tolist()
    for blocks, length, start, end in zip(
        block_table, seq_lens.tolist(), starts, starts[1:], strict=False
    ):
        used = blocks[: -(-length // key_cache.shape[2])].long()
        keys, values = (
            c[used].transpose(0, 1).flatten(1, 2)[None, :, :length]
            for c in (key_cache, value_cache)
        )
        mask = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        if window > 0:
            mask = mask.triu(length - (end - start) - window + 1)
        queries = query[start:end].transpose(0, 1)[None]
        keys, values = (
            x.repeat_interleave(queries.shape[1] // x.shape[1], 1) for x in (keys, values)
        )
        scores = queries @ keys.mT * scale
        if softcap:
            scores = softcap * (scores / softcap).tanh()
        attended = scores.masked_fill(~mask, -torch.inf).softmax(-1) @ values
        output[start:end] = attended[0].transpose(0, 1)


def mix_experts(out, states, gate_up, down, bias, other_bias, shares, chosen, unweighted, act, _):
    assert act == "silu" and bias is None and other_bias is None and not unweighted
    gate, up = torch.einsum("th,tkih->tki", states, gate_up[chosen.long()]).chunk(2, -1)
    outputs = torch.einsum(
        "tki,tkhi->tkh", torch.nn.functional.silu(gate) * up, down[chosen.long()]
    )
    out.copy_((outputs * shares[..., None]).sum(1))


BlockTable.compute_slot_mapping = map_slots
torch.ops._C.init_cpu_memory_env = lambda nodes: None
torch.ops._C.greedy_argmax = lambda logits: logits.argmax(-1)
torch.ops._C.fused_gumbel_argmax = draw
torch.ops._C.cpu_fused_moe = mix_experts
torch.ops._C.prepack_moe_weight = lambda weight, packed, isa: packed.copy_(weight)
ops.cpu_attn_get_scheduler_metadata = lambda **_: None
ops.cpu_attn_reshape_and_cache = store
ops.cpu_attention_with_kv_cache = attend
