# @package _global_
# RL with a search tool, on questions about invented people that only a search can answer. A short
# supervised warm-up teaches the model the tags that call the tool.
defaults:
  - grpo_math
  - _self_
mix:
  warmup_steps: 6
supervised:
  path: ${dataset.path}
  prompts: 6
dataset:
  path: [facts]
  prompts: 4
  samples: 4
  max_tokens: 24
tools:
  use: [search]
  turns: 2
  search:
    corpus: facts
    topk: 1
learner:
  lr: 5.0e-5
eval:
  benchmarks: [facts]
  limit: 32
run:
  steps: 12
  checkpoint_every: 6
