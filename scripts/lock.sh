#!/usr/bin/env bash
# Write requirements.lock from pyproject.toml. Pass --upgrade to move the pins.
EXTRAS=dev
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$ROOT"
uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-annotate \
  --custom-compile-command scripts/lock.sh --output-file requirements.lock pyproject.toml "$@"
