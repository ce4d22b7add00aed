# @package _global_
# verl's defaults. A launch that is written in verl's config keys starts from these.
defaults:
  - override /recipe: paper
  - override /sampler: vllm
prompt:
  style: direct
  chat: true
  max_tokens: 512
sampler:
  memory_share: 0.5
mix:
  environments: [dataset]
dataset:
  prompts: 1024
  samples: 1
  max_tokens: 512
algorithm:
  estimator: gae
  dual_clip: 3.0
  entropy_bonus: 0.0
learner:
  activation_checkpointing: true
  micro_batch_tokens: 16384
eval:
  benchmarks: []
run:
  checkpoint_every: 0
