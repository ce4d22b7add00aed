# @package _global_
# The paper's Qwen2.5-14B run, on 8 GPUs of 80 GB.
defaults: [coder3b]
model:
  path: Qwen/Qwen2.5-14B
sampler:
  tensor_parallel: 2
cluster:
  devices_per_node: 8
