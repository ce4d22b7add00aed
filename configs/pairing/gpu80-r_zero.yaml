# @package _global_
# The weights and optimiser states of two models leave no room for the engines, so the host keeps them.
learner:
  cpu_offload: true
