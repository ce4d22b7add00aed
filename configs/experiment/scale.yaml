# @package _global_
# A small model that learns to trace programs as they grow, in wide steps for one GPU.
defaults:
  - override /recipe: growth
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: trace
  max_tokens: 1024
  worked_examples: false
sampler:
  temperature: 0.9
selfplay:
  proposer:
    lr: 1.0e-5  # at the solver's rate, two updates left it writing only one-line programs
    prompts: 256
    examples: 2
    inputs: 4
    max_tokens: 64
  solver:
    tasks: 768
    code_f_tasks: 64
    max_tokens: 64
  labels:
    variants: 3
  buffer:
    size: 200000
algorithm:
  mini_batches: 32
  old_logprobs: sampler
learner:
  lr: 2.0e-4
  freeze_embeddings: true
  micro_batch_tokens: 16384
  schedule:
    shape: linear
    warmup_steps: 2
sandbox:
  cpu_seconds: 0.5
eval:
  benchmarks: [validation]
  limit: 70
  every: 10
run:
  steps: 40
  checkpoint_every: 10
