# @package _global_
# The study in docs/results.md.
defaults:
  - quick
  - _self_
selfplay:
  share_programs: true
  proposer:
    kinds: [code_o]
    prompts: 2
    samples: 6
    max_tokens: 64
  solver:
    tasks: 7
    samples: 3
    choice: half_new
    max_tokens: 36
  labels:
    weight: 4
    variants: 3
learner:
  lr: 1.0e-4
  schedule:
    shape: linear
    floor: 0.05
eval:
  limit: null
run:
  steps: 40
  checkpoint_every: 10
