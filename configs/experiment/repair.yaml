# @package _global_
# Breaking, repairing and testing programs, within twenty minutes on two CPU cores. code_o supplies
# the programs, and grows them.
defaults:
  - quick
  - override /recipe: growth
  - _self_
selfplay:
  kinds: [code_o, repair]
  proposer:
    lr: 1.0e-5
    prompts: 16
    samples: 4
  solver:
    tasks: 32
    code_f_tasks: null
    max_tokens: 72
  labels:
    variants: 2
algorithm:
  mini_batches: 12
learner:
  lr: 8.0e-5
  micro_batch_tokens: 1280
eval:
  limit: 200
run:
  steps: 6
  checkpoint_every: 3
