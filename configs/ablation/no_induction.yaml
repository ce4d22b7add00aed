# @package _global_
# The paper's ablation without code_f.
selfplay:
  kinds: [code_i, code_o]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
