# @package _global_
# The same as in `gpu80`, and two engines need most of the GPU.
defaults: [gpu80-r_zero, _self_]
sampler:
  memory_share: 0.8
