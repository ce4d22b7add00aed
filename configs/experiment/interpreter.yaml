# @package _global_
# RL with a Python interpreter as a tool, on arithmetic that is too hard for the model alone.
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
