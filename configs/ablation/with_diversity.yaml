# @package _global_
# Rewards for diversity, which the paper tried and left out. The weights are ours.
selfplay:
  intrinsic:
    terms: [edit_distance, diversity, input_diversity, output_diversity]
    coefs: [0.25, 0.25, 0.25, 0.25]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
