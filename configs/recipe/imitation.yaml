# @package _global_
# The default recipe without RL. A proposer with the starting weights writes the tasks, and the model
# only imitates the sandbox's answers. It is the control that self-play has to beat.
defaults: [default]
selfplay:
  hindsight: 0
  proposer:
    model: frozen
  solver:
    weight: 0.0
