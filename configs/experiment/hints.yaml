# @package _global_
# Self-play on output prediction. The prompt for an older task includes the start of its execution
# trace as a hint. Hints serve RL, which needs narrow steps.
defaults:
  - quick
  - _self_
selfplay:
  kinds: [code_o]
  proposer:
    prompts: 2
  solver:
    tasks: 10
algorithm:
  mini_batches: 1
learner:
  lr: 4.0e-5
run:
  steps: 24
  checkpoint_every: 8
hints:
  schedule: adaback
