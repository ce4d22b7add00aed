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
    kinds: [sql_rows]
    prompts: 12
    choice: uniform
    max_tokens: 112
    trained_prompts: 6
    weight: 1.0  # or the labels make it forget how to write tables
    imitation: 0.0  # it is for Python
  solver:
    choice: half_new
    tasks: 6
    weight: 1.0
    max_tokens: 48
  labels:
    tasks: 32
    variants: 1
    input_variants: null
  buffer:
    max_per_shape: 6  # SQL has far fewer shapes than Python
  rewards:
    learnability: inverse
learner:
  lr: 6.0e-5
eval:
  limit: 100
run:
  steps: 8
  checkpoint_every: 4
