# @package _global_
# The paper's ablation in which proposals are made and stored, but not trained on.
selfplay:
  proposer:
    weight: 0.0
run:
  dir: runs/${experiment}-${recipe}-${ablation}
