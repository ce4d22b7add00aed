# @package _global_
# Self-play with a small pretrained model, sized for 15 minutes on two CPU cores. Each step samples
# in one wide batch, which a CPU needs to be kept busy, and then learns in many small updates.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: plain
  max_tokens: 1024
  worked_examples: false
sampler:
  temperature: 0.9
selfplay:
  proposer:
    kinds: [code_o]
    prompts: 32
    samples: 8
    trained_prompts: 0
    imitation: 8  # or the labels make it forget how to write programs
    examples: 2
    show_solve_rates: false  # so small a model makes nothing of them
    inputs: 4
    max_tokens: 64
    remove: [comments, extra_results]
  solver:
    choice: new_first
    tasks: 48
    code_f_tasks: 8
    weight: 0.4  # with more, the noise of RL harms output prediction
    samples: 4
    max_tokens: 36
  labels:
    tasks: 52
    variants: 5
    input_variants: 0  # RL and hindsight teach code_i better
  rewards:
    learnability: constant  # labels teach even a task that is never solved
algorithm:
  mini_batches: 16
  old_logprobs: sampler
learner:
  lr: 5.0e-5
  freeze_embeddings: true
  micro_batch_tokens: 640  # which keeps the run within 4 GiB
  schedule:
    shape: linear
    warmup_steps: 2
sandbox:
  cpu_seconds: 0.5
eval:
  limit: 70
run:
  steps: 6
  checkpoint_every: 3
