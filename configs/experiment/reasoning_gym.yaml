# @package _global_
# GRPO on three of reasoning-gym's generators, which takes minutes on two CPU cores. To mix it with
# self-play, add `dataset` to a self-play run's mix.environments.
defaults:
  - grpo_math
  - _self_
prompt:
  style: plain  # in a chat, so small a model never gives the answer alone
dataset:
  path: [gym_chain_sum, gym_leg_counting, gym_count_bits]
  gym:
    chain_sum: {max_terms: 2, max_digits: 2}
    leg_counting: {min_animals: 1, max_animals: 1, max_instances: 12}
    count_bits: {max_n: 1000}
  prompts: 8
  samples: 8
  max_tokens: 5
learner:
  lr: 2.0e-5
eval:
  benchmarks: ${dataset.path}
  gym: ${dataset.gym}
  limit: 48
