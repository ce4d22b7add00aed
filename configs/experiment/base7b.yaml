# @package _global_
# The paper's Qwen2.5-7B run, on 4 GPUs of 80 GB.
defaults: [coder3b]
model:
  path: Qwen/Qwen2.5-7B
sampler:
  memory_share: 0.55  # half of it holds the model, for a proposer with an engine of its own
learner:
  cpu_offload: ${selfplay.proposer.train}  # two trained models leave no room for the engines
cluster:
  devices_per_node: 4
