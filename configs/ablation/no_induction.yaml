# @package _global_
# The paper's ablation without code_f, the tasks in which the solver writes the function.
selfplay:
  kinds: [code_i, code_o]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
