"""The real Triton kernel without a GPU. Triton reads its mode on import, so each is a process."""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from azr.model.attention import LayerShape, LayerSpec
from azr.sampler.paged import attention, triton_kernel
from azr.sampler.paged.pages import PAGE

# Heads, KV heads, head size and soft cap of SmolLM2, Qwen2.5, Phi-3, Gemma 2 and Gemma 4.
SHAPES = [
    (9, 3, 64, None),
    (12, 2, 128, None),
    (2, 2, 96, None),
    (4, 2, 256, 5.0),
    (8, 1, 512, None),
]
# The shared memory of a block, in KiB, on a T4, an RTX 4090 and an H100.
CARDS = [(75, torch.float32, 64), (89, torch.bfloat16, 99), (90, torch.bfloat16, 227)]


def interpret():
    """Run the start-up trial. The interpreter has no bfloat16."""
    attention._TRIED_WIDTHS = (4, 16)
    layers = [
        LayerShape(LayerSpec(0, 0.1, None, cap), *sizes, torch.float32) for *sizes, cap in SHAPES
    ]
    policy = SimpleNamespace(device=torch.device("cpu"), kernels="cuda")
    assert attention.PagedAttention(policy, layers).part.status == "Triton"


def compile_for_cards():
    for capability, dtype, kib in CARDS:
        pointer = {torch.float32: "*fp32", torch.bfloat16: "*bf16"}[dtype]
        types = dict.fromkeys(("queries", "keys", "values", "outputs"), pointer)
        types |= {"table": "*i32", "firsts": "*i64", "ends": "*i64"}
        aligned = {
            (triton_kernel._attend.arg_names.index(x),): [["tt.divisibility", 16]] for x in types
        }
        types |= {"table_width": "i32", "scale": "fp32"}
        for heads, kv_heads, size, cap in SHAPES[:2] if capability == 75 else SHAPES:
            query, keys = (torch.empty(1, n, size, dtype=dtype) for n in (heads, kv_heads))
            constants = triton_kernel.constants(query, keys, cap, PAGE)
            signature = types | dict.fromkeys(constants, "constexpr")
            source = triton.compiler.ASTSource(triton_kernel._attend, signature, constants, aligned)
            kernel = triton.compile(
                source, GPUTarget("cuda", capability, 32), triton_kernel.OPTIONS
            )
            print(capability, size, kernel.metadata.shared)
            assert kernel.asm["cubin"] and kernel.metadata.shared <= kib * 1024


if __name__ == "__main__":
    globals()[sys.argv[1]]()
