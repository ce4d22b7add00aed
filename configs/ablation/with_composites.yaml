# @package _global_
# Composite functions, which the paper tried and left out.
selfplay:
  composite:
    chance: 0.5
run:
  dir: runs/${experiment}-${recipe}-${ablation}
