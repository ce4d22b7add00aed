"""What lets vLLM run on a CPU, and the sizes of the presets' models."""

VLLM_ON_CPU = [
    *("sampler=vllm", "model.device=cpu", "sampler.vllm.enforce_eager=true"),
    *("sampler.vllm.worker_cls=tests.cluster.cpu_worker.Worker", "sampler.vllm.block_size=32"),
    *(
        "sampler.vllm.kv_cache_memory_bytes=67108864",
        "sampler.vllm.compilation_config={custom_ops: [none]}",
    ),
]

FIELDS = (
    "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads "
    "vocab_size tie_word_embeddings max_position_embeddings"
)
SIZES = {
    "3B": (36, 2048, 11008, 16, 2, 151936, True, 32768),
    "7B": (28, 3584, 18944, 28, 4, 152064, False, 32768),
    "14B": (48, 5120, 13824, 40, 8, 152064, False, 32768),
    "8B": (32, 4096, 14336, 32, 8, 128256, False, 131072),
    "Instruct": (30, 576, 1536, 9, 3, 49152, True, 8192),  # SmolLM2-135M
}


def architecture(path):
    sizes = zip(FIELDS.split(), SIZES[path.rpartition("-")[2]], strict=True)
    return {"model_type": "qwen2", **dict(sizes)}
