# @package _global_
# Self-play on output prediction. The prompt for an older task includes the start of its execution
# trace as a hint.
defaults:
  - quick
  - _self_
selfplay:
  kinds: [code_o]
  solver:
    tasks: 10
hints:
  schedule: adaback
