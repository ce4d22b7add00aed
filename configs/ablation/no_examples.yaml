# @package _global_
# The paper's ablation in which the proposer sees no earlier tasks.
selfplay:
  proposer:
    examples: 0
run:
  dir: runs/${experiment}-${recipe}-${ablation}
