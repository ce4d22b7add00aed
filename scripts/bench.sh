#!/usr/bin/env bash
# Run a benchmark: scripts/bench.sh NAME [arguments]. Its last line of output is JSON.
BENCH=$(dirname "${BASH_SOURCE[0]}")/bench
if [[ ! -f $BENCH/${1:-}.py ]]; then
  echo "usage: scripts/bench.sh NAME, one of: $(cd "$BENCH" && echo *.py | sed 's/\.py//g')" >&2
  exit 2
fi
# A GPU machine often has its own torch and no network, so `gpu` makes do with what is there.
if [[ $1 == gpu ]]; then
  ROOT=$(cd "$BENCH/../.." && pwd)
  HAS_BOTH='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ("torch", "transformers"))))'
  for python in "$ROOT/.venv/bin/python" "${PYTHON:-python3}"; do
    if "$python" -c "$HAS_BOTH" 2>/dev/null; then
      PYTHONPATH=$ROOT:$ROOT/sandbox${PYTHONPATH:+:$PYTHONPATH} exec "$python" -P "$BENCH/gpu.py" "${@:2}"
    fi
  done
fi
EXTRAS=dev
[[ $1 == faults ]] && EXTRAS=dev,all
source "$BENCH/../setup.sh"
exec python -P "$BENCH/$1.py" "${@:2}"
