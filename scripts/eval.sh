#!/usr/bin/env bash
# Score a model or saved responses. Arguments go to `azr eval`.
[[ " $* " == *" sampler=vllm "* ]] && EXTRAS=vllm
[[ " $* " == *" model.path=http"* ]] && EXTRAS=openai
[[ " $* " == *gym_* ]] && EXTRAS=${EXTRAS:+$EXTRAS,}reasoning-gym
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
exec python -P -m azr eval "$@"
