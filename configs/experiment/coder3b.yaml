# @package _global_
# The paper's Qwen2.5-Coder-3B run, on 2 GPUs of 80 GB.
defaults:
  - override /recipe: paper
  - override /sampler: vllm
model:
  path: Qwen/Qwen2.5-Coder-3B
  device: cuda
prompt:
  chat: false
sampler:
  context_tokens: 16384
selfplay:
  seeds: []
  model_seeds: 256
learner:
  activation_checkpointing: true
  micro_batch_tokens: 16384
cluster:
  devices_per_node: 2
sandbox:
  cpu_seconds: 10
eval:
  benchmarks: [validation, cruxeval_i, cruxeval_o, retention]
  every: 10
