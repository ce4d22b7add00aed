# @package _global_
# PPO with a critic and a KL penalty, on the problems of grpo_math.
defaults: [grpo_math]
dataset:
  prompts: 12
  samples: 1
algorithm:
  estimator: gae
  lam: 0.95
  mini_batches: 2
  kl:
    reward_coef: 0.001
critic:
  lr: 5.0e-5
  warmup_steps: 1
run:
  steps: 6
