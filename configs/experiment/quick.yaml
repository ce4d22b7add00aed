# @package _global_
# Self-play with a small pretrained model for 24 steps, sized for two CPU cores.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: plain
  max_tokens: 1024
sampler:
  temperature: 0.8
selfplay:
  proposer:
    kinds: [code_o]
    prompts: 2
    examples: 2
    inputs: 4
    max_tokens: 64
  solver:
    tasks: 7
    max_tokens: 36
learner:
  lr: 4.0e-5
  micro_batch_tokens: 1024
  schedule:
    shape: linear
    floor: 0.1
sandbox:
  cpu_seconds: 0.5
eval:
  limit: 70
run:
  steps: 24
  checkpoint_every: 8
