#!/usr/bin/env bash
# Run the tests. Arguments go to pytest: -m "not slow" for the quick ones.
EXTRAS=dev,all,swanlab,verifiers,reasoning-gym
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$ROOT"
exec python -m pytest "$@"
