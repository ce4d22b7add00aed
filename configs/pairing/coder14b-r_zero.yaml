# @package _global_
# The same as in `gpu80`.
defaults: [gpu80-r_zero]
