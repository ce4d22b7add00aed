# @package _global_
# The same as in `quick`, with the experiment's own number of tasks.
defaults: [quick-r_zero, _self_]
selfplay:
  solver:
    tasks: 6
