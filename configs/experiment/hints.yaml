# @package _global_
# Self-play on output prediction, where older tasks come with the start of their execution trace.
defaults:
  - quick
  - _self_
selfplay:
  kinds: [code_o]
  solver:
    tasks: 10
hints:
  schedule: adaback
