# @package _global_
# Rewards for complex programs, which the paper tried and left out. The weights are ours.
selfplay:
  intrinsic:
    terms: [complexity, halstead]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
