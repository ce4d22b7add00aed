# @package _global_
# The paper's start: each buffer begins with the identity function, and no other seed.
selfplay:
  seeds: []
  model_seeds: 1
run:
  dir: runs/${experiment}-${recipe}-${ablation}
