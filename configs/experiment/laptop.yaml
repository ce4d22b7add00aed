# @package _global_
# The training of `quick` for three times as long, scored on all held-out tasks.
defaults:
  - quick
  - _self_
eval:
  limit: null
run:
  steps: 18
  checkpoint_every: 6
