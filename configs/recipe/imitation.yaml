# @package _global_
# The default recipe without RL. A proposer with the starting weights writes the tasks, and the model
# only imitates the sandbox's answers. It is the control that self-play has to beat.
selfplay:
  objectives: [labels]
  proposer:
    model: frozen
  labels:
    input_variants: 2  # since nothing else teaches code_i
