#!/usr/bin/env bash
# Score a model or saved responses. Arguments go to `azr eval`.
[[ " $* " == *" sampler=vllm "* ]] && EXTRAS=vllm
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
exec python -P -m azr eval "$@"
