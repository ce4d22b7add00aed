# @package _global_
# The paper's recipe has no labels, and RL alone needs narrower steps and a lower learning rate.
prompt:
  worked_examples: true
sampler:
  temperature: 0.8
selfplay:
  proposer:
    prompts: 2
    samples: 1
    trained_prompts: null
    imitation: 0.0
    remove: []
  solver:
    choice: new_first
    tasks: 7
    code_f_tasks: null
    weight: 1.0
    samples: 1
  labels:
    tasks: 0
    variants: 0
    input_variants: null
  rewards:
    learnability: one_minus
algorithm:
  mini_batches: 1
  old_logprobs: learner
learner:
  lr: 4.0e-5
  freeze_embeddings: false
  micro_batch_tokens: 1024
  schedule:
    warmup_steps: 0
    floor: 0.1
run:
  steps: 24
  checkpoint_every: 8
