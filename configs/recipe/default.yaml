# @package _global_
# Ours: a program gives a task of every kind, the solver also imitates the sandbox where it fails,
# and the proposer earns nothing for a repeat, a trivial task or a coin flip. In the think style,
# a reply that breaks the frame is helped to finish.
selfplay:
  share_programs: true
  proposer:
    samples: 6
    weight: 0.25
  solver:
    samples: 3
    estimates: 0
    choice: half_new
  labels:
    weight: 4
    variants: 3
    warmup_steps: 4
  cold_start:
    enabled: true
  buffer:
    max_per_shape: 2
    by_behaviour: true
  rewards:
    unlearnable: -0.25
    repeat: -0.5
    trivial: -0.5
    against_chance: true
algorithm:
  estimator: grpo
  entropy_bonus: 0.0
learner:
  betas: [0.9, 0.99]
  weight_decay: 0.0
