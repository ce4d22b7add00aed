#!/usr/bin/env bash
# Make seed buffers. Arguments go to `azr seed`.
[[ " $* " == *" sampler=vllm "* ]] && EXTRAS=vllm
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
exec python -P -m azr seed "$@"
