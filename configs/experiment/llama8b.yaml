# @package _global_
# The paper's Llama-3.1-8B run, on 4 GPUs of 80 GB.
defaults: [coder3b]
model:
  path: meta-llama/Llama-3.1-8B
sampler:
  memory_share: 0.55  # half of it holds the model, for a proposer with an engine of its own
selfplay:
  model_seeds: 64
  proposer:
    single_function: false
    entry: f_or_last
learner:
  cpu_offload: ${selfplay.proposer.train}  # two trained models leave no room for the engines
cluster:
  devices_per_node: 4
