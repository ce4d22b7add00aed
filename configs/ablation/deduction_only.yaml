# @package _global_
# The paper's ablation with output prediction alone.
selfplay:
  kinds: [code_o]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
