# @package _global_
# azr's own recipe. The proposer is given one of Python's built-ins as its topic. Each program
# becomes a task of every kind, and the solver also imitates the sandbox's answers, on fresh inputs
# and on its own wrong ones. The proposer is penalised for a repeat, a trivial program, or a task
# that a blind guess solves as often as the solver does. In the think prompt style, a reply that
# breaks the think/answer format is helped to finish.
selfplay:
  share_programs: true
  fresh_inputs: true
  hindsight: 1
  proposer:
    topics: builtins
    choice: lean
    show_solve_rates: true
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
    trivial: program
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
