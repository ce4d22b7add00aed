# @package _global_
# The method behind the published Absolute Zero results, with tasks and answers judged by azr's
# verifier. The experiment sets the sizes, the learning rate and the prompt style.
selfplay:
  proposer:
    samples: 1
    weight: 1.0
    single_function: true
    # The sandbox already refuses the other modules that the reference implementation bans.
    banned_imports: [calendar, datetime, hashlib, hmac]
  solver:
    samples: 1
    estimates: 8
  buffer:
    max_per_shape: null
  rewards:
    malformed: -1.0
    wrong: -0.5
    unlearnable: -0.5  # as in the reference implementation; the paper's equations say 0
    repeat: null
algorithm:
  estimator: reinforce_plus_plus
  clip: 0.2
  entropy_bonus: 0.001
learner:
  betas: [0.9, 0.999]
  weight_decay: 0.01
