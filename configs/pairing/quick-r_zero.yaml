# @package _global_
# R-Zero's challenger learns from every proposal, by the solver's rate on it.
selfplay:
  proposer:
    prompts: 8
    trained_prompts: null
    imitation: 0.0
  solver:
    choice: half_new
    tasks: 10
    weight: 1.0
  labels:
    input_variants: 2
  rewards:
    learnability: peak
