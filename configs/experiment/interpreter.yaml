# @package _global_
# Sums that are too large for the model's head, and a Python interpreter.
defaults:
  - search
  - _self_
dataset:
  path: [large_arithmetic]
  max_tokens: 32
tools:
  use: [python]
  search:
    corpus: null
    topk: 3
eval:
  benchmarks: [large_arithmetic]
