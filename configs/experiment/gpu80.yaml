# @package _global_
# Growth with a model that reasons, on one GPU of 80 GB.
defaults:
  - override /recipe: growth
  - override /sampler: vllm
model:
  path: Qwen/Qwen2.5-Coder-3B
  device: cuda
prompt:
  max_tokens: 4096
sampler:
  context_tokens: 8192
  memory_share: 0.35
selfplay:
  proposer:
    prompts: 16
    max_tokens: 4096
  solver:
    tasks: 64
    max_tokens: 4096
learner:
  cpu_offload: ${selfplay.proposer.train}  # two trained models leave no room for the engines
  activation_checkpointing: true
  micro_batch_tokens: 8192
eval:
  benchmarks: [heldout, retention]
  every: 25
run:
  steps: 200
