# @package _global_
# The same as in `quick`.
defaults: [quick-imitation]
