# @package _global_
# A small model that learns to trace programs as they grow. Where a size depends on the device, the
# first is for one GPU, and the second for a CPU.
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
    prompts: ${by_device:${model.device},512,40}
    samples: 4
    examples: 2
    inputs: 4
    max_tokens: 64
  solver:
    tasks: ${by_device:${model.device},768,56}
    code_f_tasks: ${by_device:${model.device},64,2}
    max_tokens: ${by_device:${model.device},64,36}
    trace_tokens: ${by_device:${model.device},512,320}
  labels:
    variants: 3
  buffer:
    size: 200000
algorithm:
  mini_batches: ${by_device:${model.device},32,12}
  old_logprobs: sampler
learner:
  lr: ${by_device:${model.device},3.0e-4,1.5e-4}
  freeze_embeddings: true
  micro_batch_tokens: ${by_device:${model.device},8192,1280}
  schedule:
    shape: linear
    warmup_steps: 2
sandbox:
  cpu_seconds: 0.5
eval:
  benchmarks: [validation, retention]
  limit: 70
  every: ${by_device:${model.device},10,25}
run:
  steps: ${by_device:${model.device},40,125}
  checkpoint_every: ${by_device:${model.device},10,25}
