# @package _global_
# Ours: every solver sample is trained on, and the proposer earns nothing for a repeat or a
# trivial task.
selfplay:
  proposer:
    samples: 4
    weight: 0.25
  solver:
    samples: 8
    estimates: 0
  buffer:
    max_per_shape: 2
  rewards:
    unlearnable: -0.25
    repeat: -0.5
    trivial: -0.5
algorithm:
  estimator: grpo
  entropy_bonus: 0.0
learner:
  betas: [0.9, 0.99]
  weight_decay: 0.0
