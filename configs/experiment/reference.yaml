# @package _global_
# The defaults of the reference implementation's current release. A launch that is written in that
# implementation's config keys starts from these.
defaults:
  - override /recipe: paper
  - override /sampler: vllm
selfplay:
  proposer:
    entry: first
algorithm:
  clip_high: 0.28
  dual_clip: 3.0
  entropy_bonus: 0.0
learner:
  weight_decay: 0.0
  activation_checkpointing: true
  micro_batch_tokens: 16384
sandbox:
  cpu_seconds: 10
