# @package _global_
# The same as in `sql`.
defaults: [sql-imitation]
