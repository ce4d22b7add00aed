#!/usr/bin/env bash
# Make seed buffers. Arguments go to `azr seed`.
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
exec python -P -m azr seed "$@"
