#!/usr/bin/env bash
# Start the sandbox service. Arguments go to `azr-sandbox serve`.
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
[[ ${1:-} == serve ]] && shift
exec python -P -m azr_sandbox serve "$@"
