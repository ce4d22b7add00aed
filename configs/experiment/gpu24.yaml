# @package _global_
# Growth with a model that reasons, and LoRA adapters, on one GPU of 24 GB.
defaults: [gpu80]
sampler:
  memory_share: ${if:${selfplay.proposer.train},0.8,0.45}  # two engines need most of the GPU
selfplay:
  proposer:
    prompts: 8
    max_tokens: 2048
  solver:
    tasks: 32
    max_tokens: 2048
learner:
  lr: 2.0e-5
  lora:
    rank: 32
cluster:
  device_gib: 22.4
