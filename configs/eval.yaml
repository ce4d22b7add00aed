# The root config of `azr eval`, which has no experiment or recipe.
defaults:
  - azr_schema
  - sampler: torch
  - _self_
prompt:
  style: auto
