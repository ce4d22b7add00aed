# @package _global_
# A whole run in seconds, on the tiny model that ships with azr. Nothing is downloaded.
model:
  path: ${bundled:models/smoke}
  precision: float32
prompt:
  style: plain
  max_tokens: 320
sampler:
  temperature: 0.8
selfplay:
  seeds: ["${bundled:seeds/smoke}"]
  proposer:
    topics: null  # the tiny model knows only the grammar of its seeds
    skip: []  # so that every kind's prompt is tried
    prompts: 2
    examples: 1
    inputs: 4
    max_tokens: 64
  solver:
    tasks: 6
    max_tokens: 40
learner:
  lr: 5.0e-5
sandbox:
  cpu_seconds: 0.5
eval:
  limit: 20
run:
  steps: 4
  checkpoint_every: 2
