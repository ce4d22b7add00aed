# @package _global_
# Nothing is proposed, and the solver trains on the seed tasks alone.
selfplay:
  hindsight: 0
  solver:
    warmup_steps: 1000000000
run:
  dir: runs/${experiment}-${recipe}-${ablation}
