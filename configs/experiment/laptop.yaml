# @package _global_
# The study in docs/results.md: the training of `quick`, scored on all held-out tasks.
defaults:
  - quick
  - _self_
eval:
  limit: null
