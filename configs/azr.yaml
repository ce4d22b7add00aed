# The root config of a training run. Later entries override earlier ones, and the command line
# overrides them all. Every key and its default is defined in azr/config/schema/.
defaults:
  - azr_schema
  - sampler: torch
  - recipe: default
  - experiment: quick
  - ablation: none
  - _self_
