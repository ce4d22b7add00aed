# @package _global_
# The study in docs/results.md.
defaults:
  - quick
  - _self_
eval:
  limit: null
run:
  steps: 20
  checkpoint_every: 10
