# @package _global_
# No RL, whatever weight the experiment gives it.
selfplay:
  solver:
    weight: 0.0
