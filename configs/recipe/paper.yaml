# @package _global_
# The method behind the published Absolute Zero results, with tasks and answers judged by azr's
# verifier. The experiment sets the sizes, the learning rate and the prompt style.
selfplay:
  objectives: [proposer_rl, solver_rl]
  share_programs: false
  proposer:
    samples: 1
    weight: 1.0
    topics: null
    choice: uniform
    remove: []
    single_function: true
    # The sandbox already refuses the other modules that the reference implementation bans.
    banned_imports: [calendar, datetime, hashlib, hmac]
  solver:
    samples: 1
    weight: 1.0
    estimates: 8
  cold_start:
    enabled: false
  buffer:
    max_per_shape: null
  rewards:
    learnability: one_minus
    malformed: -1.0
    wrong: -0.5
    unlearnable: -0.5  # as in the reference implementation; the paper's equations say 0
    repeat: null
    trivial: null
    against_chance: false
algorithm:
  estimator: reinforce_plus_plus
  clip: 0.2
  entropy_bonus: 0.001
learner:
  betas: [0.9, 0.999]
  weight_decay: 0.01
