# @package _global_
# Error prediction as a fourth task kind, which the paper tried and left out.
selfplay:
  kinds: [code_i, code_o, code_e, code_f]
run:
  dir: runs/${experiment}-${recipe}-${ablation}
