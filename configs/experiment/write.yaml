# @package _global_
# Writing a function from its docstring, within twenty minutes on two CPU cores.
defaults:
  - quick
  - override /recipe: growth
  - _self_
selfplay:
  kinds: [write]
  seeds: []  # the kind generates its own
  max_seeds: 320
  proposer:
    lr: 1.0e-5
    prompts: 12
    samples: 4
    max_tokens: 96
  solver:
    tasks: 48
    code_f_tasks: null
    max_tokens: 64
algorithm:
  mini_batches: 8
learner:
  micro_batch_tokens: 1280
eval:
  limit: 200
run:
  steps: 6
  checkpoint_every: 3
