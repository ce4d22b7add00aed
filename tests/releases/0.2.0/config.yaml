experiment: smoke
recipe: default
ablation: none
model:
  path: /opt/azr/models/smoke
  revision: null
  end_tokens: []
  trust_remote_code: false
  device: auto
  precision: float32
  name: null
prompt:
  style: plain
  chat: null
  template: null
  template_args: {}
  max_tokens: 320
  worked_examples: true
  wording: null
sampler:
  name: torch
  temperature: 0.8
  top_p: 1.0
  context_tokens: null
  max_sequences: 256
  cache_tokens: 65536
  tensor_parallel: 1
  memory_share: 0.4
  sleep: true
  vllm: {}
  max_logprob_gap: 0.25
mix:
  environments:
  - selfplay
  weights: []
  warmup: supervised
  warmup_steps: 0
selfplay:
  kinds:
  - code_i
  - code_o
  - code_f
  seeds:
  - /opt/azr/seeds/smoke
  max_seeds: 6
  model_seeds: 0
  patience: 10
  share_programs: true
  fresh_inputs: true
  hindsight: 1
  shuffle: false
  proposer:
    kinds: []
    prompts: 1
    samples: 6
    model: shared
    model_name: null
    train: true
    style: null
    trained_prompts: null
    topics: null
    corpus: null
    targets: null
    show_solve_rates: false
    examples: 1
    inputs: 4
    max_tokens: 64
    weight: 0.25
    imitation: 0.0
    choice: lean
    entry: f_or_first
    remove: []
    own_tests: allow
    banned_error_statements:
    - raise
    single_function: false
    banned_imports: []
  solver:
    tasks: 3
    code_f_tasks: null
    samples: 3
    weight: 1.0
    estimates: 0
    max_tokens: 40
    choice: half_new
    same_step: true
    new_steps: 0
    warmup_steps: 0
  labels:
    weight: 4.0
    tasks: 0
    variants: 3
    input_variants: null
    warmup_steps: 4
    fade_at: 0.6
  cold_start:
    enabled: true
    proposer_budget: null
    solver_budget: null
    penalty: 0.25
  buffer:
    size: 16384
    max_per_shape: 2
    by_behaviour: true
    trivial: program
    keep: all
    refresh_every: 1
  rewards:
    malformed: -1.0
    wrong: -0.5
    unlearnable: -0.25
    repeat: -0.5
    trivial: -0.5
    against_chance: true
    learnability: one_minus
    band:
    - 0.2
    - 0.8
    repetition: 0.0
    proposer: null
    code_f: binary
  intrinsic:
    terms:
    - diversity
    coefs: []
    caps: []
    combine: sum
    hierarchical: false
    own_part: true
  composite:
    chance: 0.0
    start_step: 1
    min_parts: 1
    max_parts: 3
    grows: false
dataset:
  path: []
  gym: {}
  split: train
  subset: null
  prompt_field: null
  limit: null
  prompts: 64
  shuffle: true
  overlong: error
  grader: math
  samples: 8
  max_tokens: 1024
  right: 1.0
  wrong: 0.0
supervised:
  path: []
  gym: {}
  split: train
  subset: null
  prompt_field: null
  limit: null
  prompts: 64
  shuffle: true
  overlong: error
  response_field: null
  max_tokens: 2048
tools:
  use: []
  turns: 2
  reply_tokens: 500
  context_tokens: null
  retries: 6
  concurrency: 32
  search:
    url: http://127.0.0.1:8000/retrieve
    corpus: null
    topk: 3
    timeout_seconds: 60.0
  shaping:
    structure: 0.0
    final: 0.0
    retrieval: 0.0
hints:
  schedule: adaback
  start: []
  end: []
  hold_steps: 0
  steps: null
  threshold: 0.5
  no_hint_chance: 0.1
  rationale_field: null
  cut_at: words
algorithm:
  estimator: gae
  gamma: 1.0
  lam: 1.0
  mean_penalty: 0.001
  clip: 0.2
  clip_high: null
  dual_clip: null
  aggregation: token-mean
  entropy_bonus: 0.0
  epochs: 1
  mini_batches: 1
  min_success: 0.0
  max_success: 1.0
  mask_cut_off: false
  staleness: 0
  importance: auto
  importance_cap: 2.0
  importance_overflow: truncate
  kl:
    loss_coef: 0.0
    loss_estimator: k3
    reward_coef: 0.05
    reward_estimator: k1
    target: 0.01
    horizon: 10000
    reference: null
    revision: null
  loss: ppo
  old_logprobs: learner
critic:
  path: null
  revision: null
  lr: 1.0e-05
  clip: 0.5
  warmup_steps: 0
learner:
  lr: 5.0e-05
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.0
  max_grad_norm: 1.0
  freeze_embeddings: false
  max_skipped_steps: 3
  micro_batch_tokens: 2048
  activation_checkpointing: false
  cpu_offload: false
  sequence_parallel: 1
  schedule:
    shape: constant
    warmup_steps: 0
    floor: 0.0
    steps: null
  lora:
    rank: 1
    alpha: 32
    targets:
    - q_proj
cluster:
  address: null
  nodes: 1
  devices_per_node: 1
  sampler_devices: 0
  transfer: auto
  check_memory: true
  device_gib: 79.0
  timeout_seconds: 3600.0
  rejoin_seconds: 600.0
sandbox:
  workers: null
  cpu_seconds: 0.5
  memory_mb: 1024
  strict: false
  kernel: true
  urls: []
  outage_seconds: 300.0
endpoint:
  concurrency: 8
  retries: 6
  timeout_seconds: 600.0
eval:
  benchmarks:
  - heldout
  data: {}
  grader: math
  gym: {}
  limit: 2
  samples: 1
  temperature: null
  top_p: 1.0
  max_tokens: null
  seed: 0
  every: 0
  at_start: true
  best: null
track:
  to: []
  project: azr
  name: null
  id: null
upload:
  repo: null
  checkpoints: false
  public: false
run:
  dir: run
  steps: 2
  seed: 0
  checkpoint_every: 2
  checkpoint_minutes: 30.0
  restarts: 3
  resume_step: null
  resume: true
  keep_checkpoints: 2
  check_disk: true
  fork: null
options: {}
