# @package _global_
# Proposals that must call earlier programs, which the paper tried and left out.
selfplay:
  composite:
    chance: 0.5
run:
  dir: runs/${experiment}-${recipe}-${ablation}
