# @package _global_
# A real model in about ten minutes on two cores.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: plain
  max_tokens: 1024
sampler:
  temperature: 0.8
selfplay:
  proposer:
    prompts: 2
    examples: 2
    inputs: 4
    max_tokens: 56
  solver:
    tasks: 6
    max_tokens: 32
learner:
  lr: 2.0e-5
  micro_batch_tokens: 1024
sandbox:
  cpu_seconds: 0.5
eval:
  limit: 50
run:
  steps: 12
  checkpoint_every: 4
