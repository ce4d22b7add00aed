# @package _global_
# A control, in which each reply gets another's reward, and each label another task's answer.
selfplay:
  shuffle: true
run:
  dir: runs/${experiment}-${recipe}-${ablation}
