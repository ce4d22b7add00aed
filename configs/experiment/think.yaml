# @package _global_
# Self-play in the think prompt style, sized for a CPU machine with 24 GB of memory.
model:
  path: HuggingFaceTB/SmolLM2-1.7B-Instruct
prompt:
  style: think
  max_tokens: 1024
sampler:
  temperature: 0.8
  cache_tokens: 16384
selfplay:
  proposer:
    prompts: ${if:${has:${selfplay.objectives},labels},1,8}  # `paper` samples one reply to each
    examples: 2
    inputs: 4
    max_tokens: 208
  solver:
    tasks: 3
    max_tokens: 192
  labels:
    variants: 1
  cold_start:
    proposer_budget: 64
    solver_budget: 128
learner:
  lr: 5.0e-4
  micro_batch_tokens: 640
  lora:
    rank: 16
sandbox:
  cpu_seconds: 0.5
eval:
  benchmarks: [validation, retention]
  limit: 4
  max_tokens: ${selfplay.solver.max_tokens}
run:
  steps: 3
  checkpoint_every: 1
