# Later entries win, and overrides on the command line win over all.
# azr/config/schema.py lists every key with its default.
defaults:
  - azr_schema
  - sampler: torch
  - recipe: default
  - experiment: quick
  - ablation: none
  - _self_
