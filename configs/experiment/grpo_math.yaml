# @package _global_
# GRPO on generated word problems, which takes minutes on two CPU cores. Set dataset.path to train
# on your own data.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: direct
  max_tokens: 1024
sampler:
  temperature: 0.8
mix:
  environments: [dataset]
dataset:
  path: [arithmetic]
  prompts: 4
  samples: 6
  max_tokens: 96
algorithm:
  estimator: grpo
learner:
  lr: 1.0e-5
  micro_batch_tokens: 1024
eval:
  benchmarks: [arithmetic]
  limit: 64
  max_tokens: ${dataset.max_tokens}
run:
  steps: 10
  checkpoint_every: 5
