# @package _global_
# The paper's Llama-3.1-8B run, on 4 GPUs of 80 GB.
defaults: [coder3b]
model:
  path: meta-llama/Llama-3.1-8B
selfplay:
  model_seeds: 64
  proposer:
    single_function: false
    entry: f_or_last
cluster:
  devices_per_node: 4
