# @package _global_
# Self-play with a small pretrained model, sized for 15 minutes on two CPU cores. Each step samples
# in one wide batch, which a CPU needs to be kept busy, and then learns in many small updates.
model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
prompt:
  style: plain
  max_tokens: 1024
  worked_examples: ${if:${has:${selfplay.objectives},labels},false,true}  # labels teach the form
sampler:
  temperature: 0.9
selfplay:
  proposer:
    prompts: 32
    examples: 2
    inputs: 4
    max_tokens: 64
  solver:
    tasks: 52
    code_f_tasks: 8
    max_tokens: 36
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
  benchmarks: [heldout, retention]
  limit: 70
run:
  steps: 6
  checkpoint_every: 3
