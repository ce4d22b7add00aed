# @package _global_
# Supervised training on generated worked answers. Set supervised.path to train on your own data.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: direct
mix:
  environments: [supervised]
supervised:
  path: [arithmetic]
  prompts: 16
learner:
  lr: 5.0e-5
  micro_batch_tokens: 1024
  schedule:
    shape: cosine
    warmup_steps: 2
eval:
  benchmarks: [arithmetic]
  limit: 64
  max_tokens: 96
run:
  steps: 12
  checkpoint_every: 6
