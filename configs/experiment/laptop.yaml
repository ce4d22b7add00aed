# @package _global_
# The study in docs/results.md.
defaults:
  - quick
  - _self_
eval:
  limit: null
run:
  steps: 60
  checkpoint_every: 10
