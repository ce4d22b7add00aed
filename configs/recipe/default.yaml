# @package _global_
# azr's own recipe. Each proposed program becomes a task of every kind, and the solver also imitates
# the sandbox's answer where it fails. The proposer is penalised for a repeat, a trivial task, or
# one that a blind guess solves as often as the solver does. In the think prompt style, a reply that
# breaks the think/answer format is helped to finish.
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
