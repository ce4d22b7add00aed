# @package _global_
# A proposer that keeps the starting weights, while the solver trains.
selfplay:
  proposer:
    model: frozen
    train: false
run:
  dir: runs/${experiment}-${recipe}-${ablation}
