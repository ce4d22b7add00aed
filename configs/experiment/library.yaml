# @package _global_
# Teaches the installed package in selfplay.library, within half an hour on two CPU cores. The model
# learns what calls return, and which call returns a result.
defaults:
  - quick
  - override /recipe: growth
  - _self_
selfplay:
  kinds: [library_result, library_call]
  seeds: []  # the kinds generate their own
  max_seeds: 256
  proposer:
    lr: 1.0e-5
    prompts: 16
    samples: 4
    max_tokens: 40
  solver:
    tasks: 64
    code_f_tasks: null
    max_tokens: 48
  labels:
    variants: 4
algorithm:
  mini_batches: 12
learner:
  lr: 1.5e-4
  micro_batch_tokens: 1280
eval:
  benchmarks: [heldout, doctests, retention]
  limit: 200
run:
  steps: 12
  checkpoint_every: 6
