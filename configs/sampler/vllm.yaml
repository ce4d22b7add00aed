# The vLLM sampler, which needs the `vllm` extra and a CUDA GPU.
name: vllm
