#!/usr/bin/env bash
# Run a benchmark: scripts/bench.sh NAME [arguments]. Its last line of output is JSON.
BENCH=$(dirname "${BASH_SOURCE[0]}")/bench
if [[ ! -f $BENCH/${1:-}.py ]]; then
  echo "usage: scripts/bench.sh NAME, one of: $(cd "$BENCH" && echo *.py | sed 's/\.py//g')" >&2
  exit 2
fi
# A GPU machine often has its own torch and no network, so `gpu` makes do with what is there.
if [[ $1 == gpu && ! -d $BENCH/../../.venv ]] && python3 -c 'import torch, transformers' 2>/dev/null; then
  ROOT=$(cd "$BENCH/../.." && pwd)
  PYTHONPATH=$ROOT:$ROOT/sandbox${PYTHONPATH:+:$PYTHONPATH} exec python3 -P "$BENCH/gpu.py" "${@:2}"
fi
EXTRAS=dev
[[ $1 == faults ]] && EXTRAS=dev,all
source "$BENCH/../setup.sh"
exec python -P "$BENCH/$1.py" "${@:2}"
