# @package _global_
# With no RL, the time goes to more labels, and those of code_i have to teach it alone.
selfplay:
  proposer:
    trained_prompts: 4  # only to report solve rates
    imitation: 0.0
    remove: [comments]
  solver:
    weight: 0.0
  labels:
    tasks: 72
    variants: 4
    input_variants: 2
learner:
  lr: 1.0e-4
