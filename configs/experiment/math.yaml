# @package _global_
# R-Zero's game on maths questions, within twenty minutes on two CPU cores.
defaults:
  - quick
  - override /recipe: r_zero
  - _self_
selfplay:
  kinds: [math]
  seeds: []  # the kind generates its own
  proposer:
    lr: 5.0e-6
    prompts: 8
    samples: 4
    max_tokens: 96
    grow: 0.3
  solver:
    tasks: 48
    samples: 6
    code_f_tasks: null
    max_tokens: 40
  labels:
    variants: 2
algorithm:
  mini_batches: 8
learner:
  micro_batch_tokens: 1280
eval:
  limit: 200
run:
  steps: 6
  checkpoint_every: 3
