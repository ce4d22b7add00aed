# @package _global_
# R-Zero's challenger learns from every proposal, by the solver's rate on it.
selfplay:
  proposer:
    prompts: 8
    trained_prompts: null
  rewards:
    learnability: peak
