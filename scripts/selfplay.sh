#!/usr/bin/env bash
# Train by self-play. Arguments go to `azr train`.
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
EXTRAS=$(python -P -m azr.extras "$@")
source "$ROOT/scripts/setup.sh"
exec python -P -m azr train "$@"
