# @package _global_
# Self-play on SQLite queries, within twenty minutes on two CPU cores. The model writes tables and a
# query. It learns to predict the rows, and to write a query from examples.
defaults:
  - quick
  - _self_
selfplay:
  kinds: [sql_rows, sql_query]
  seeds: []  # the kinds generate their own
  max_seeds: 96
  proposer:
    prompts: 12
    max_tokens: 112
  solver:
    tasks: 20
    max_tokens: 48
  labels:
    variants: 2
  buffer:
    max_per_shape: 6  # SQL has far fewer shapes than Python
learner:
  lr: 6.0e-5
eval:
  limit: 100
run:
  steps: 8
  checkpoint_every: 4
