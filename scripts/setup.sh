# Sourced by the other scripts: makes .venv if it is missing or out of date, and puts it on PATH.
# Set EXTRAS first, such as EXTRAS="dev", to install extras too.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv
LOCK=$ROOT/requirements.lock

find_python() {
  for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo "azr needs Python 3.11 or newer. Install it, or set PYTHON to its path." >&2
  exit 2
}

pinned() { sed -n "s/^$1==\([^ ]*\).*/\1/p" "$LOCK"; }

install() { "$VENV/bin/uv" pip install --quiet --python "$VENV" --compile-bytecode "$@"; }

# On Linux the ordinary torch brings gigabytes of CUDA libraries. pip comes first because it
# knows the user's own indexes and wheel folders; uv knows where PyTorch publishes its builds.
install_cpu_torch() {
  local torch
  torch="torch==$(pinned torch)+cpu"
  "$VENV/bin/python" -m pip install --quiet --no-deps "$torch" 2>/dev/null ||
    install --no-deps --torch-backend cpu "$torch" 2>/dev/null ||
    echo "The CPU build of torch cannot be had here; taking the larger default one." >&2
}

set_up() {
  echo "Setting up $VENV ${EXTRAS:+with $EXTRAS }..." >&2
  if ! "$VENV/bin/python" -m pip --version >/dev/null 2>&1; then
    local python
    python=$(find_python)
    "$python" -m venv "$VENV"
  fi
  "$VENV/bin/python" -m pip install --quiet --quiet --disable-pip-version-check "uv==$(pinned uv)"
  local excludes=/dev/null
  if [[ $(uname) == Linux ]] && ! nvidia-smi >/dev/null 2>&1; then
    install_cpu_torch
    excludes=scripts/gpu-only.txt
  fi
  # uv splits paths at spaces, so these are relative.
  (cd "$ROOT" && install --constraints requirements.lock --excludes $excludes \
    --editable ".${EXTRAS:+[$EXTRAS]}")
  # Sandbox workers write no bytecode, and would compile their own source at every start.
  "$VENV/bin/python" -m compileall -q "$ROOT/sandbox"
}

EXTRAS=${EXTRAS:-}
STAMP=$VENV/.installed-$({ echo "$ROOT"; cat "$LOCK" "$ROOT/pyproject.toml"; } | cksum | tr ' ' -)
if [[ ! -e $STAMP-$EXTRAS ]]; then
  set_up >&2
  [[ -e $STAMP- ]] || rm -f "$VENV"/.installed-*  # those of other pins no longer hold
  touch "$STAMP-" "$STAMP-$EXTRAS"
fi
export PATH=$VENV/bin:$PATH
