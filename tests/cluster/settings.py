"""What lets vLLM run on a CPU."""

VLLM_ON_CPU = [
    *("sampler=vllm", "model.device=cpu", "sampler.vllm.enforce_eager=true"),
    *("sampler.vllm.worker_cls=tests.cluster.cpu_worker.Worker", "sampler.vllm.block_size=32"),
    *(
        "sampler.vllm.kv_cache_memory_bytes=67108864",
        "sampler.vllm.compilation_config={custom_ops: [none]}",
    ),
]
