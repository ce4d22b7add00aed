# @package _global_
# Self-play on output prediction. The prompt for an older task includes the start of its execution
# trace as a hint. Hints serve RL, so the steps are as narrow as for the paper's recipe.
defaults:
  - quick
  - /pairing/quick-paper@_global_
  - _self_
selfplay:
  kinds: [code_o]
  proposer:
    samples: 6
  solver:
    choice: half_new
    tasks: 10
    samples: 3
  labels:
    variants: 3
hints:
  schedule: adaback
