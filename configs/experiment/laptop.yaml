# @package _global_
# The study in docs/results.md.
defaults:
  - quick
  - _self_
learner:
  lr: 8.0e-5
eval:
  limit: null
run:
  steps: 40
  checkpoint_every: 10
