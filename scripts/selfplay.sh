#!/usr/bin/env bash
# Train by self-play. Arguments go to `azr train`.
# The small packages come first, so that a run that cannot work is refused before the large ones.
WITHOUT_TORCH=1
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
EXTRAS=$(python -P -m azr.cli.extras "$@")
WITHOUT_TORCH=
source "$ROOT/scripts/setup.sh"
exec python -P -m azr train "$@"
