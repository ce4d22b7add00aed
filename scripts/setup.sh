# Sourced by the other scripts: makes .venv if it is missing or out of date, and puts it on PATH.
# Set EXTRAS first, such as EXTRAS="dev", to install extras too. With WITHOUT_TORCH=1 it installs
# only the small packages. AZR_TORCH=cpu, cu126, cu129 or cu130 chooses torch's build.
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

fail() {
  echo "azr: $*" >&2
  exit 2
}

wanted_build() {
  local python build
  python=$(find_python) || exit 2
  build=$("$python" -I "$ROOT/azr/config/gpus.py") || exit 2
  # A login node has no GPU, and must not undo the set-up of the nodes that have.
  if [[ $build == cpu && -z ${AZR_TORCH:-} && -e $VENV/build ]]; then
    build=$(<"$VENV/build")
  fi
  echo "$build"
}

check_disk() {
  local needed=$1 free
  free=$(df -Pk "$ROOT" | awk 'NR == 2 { print int($4 / 1048576) }')
  ((free >= needed)) ||
    fail "the packages need about $needed GiB in $ROOT, and $free are free. Free some space, or" \
      "move the checkout to a larger disk."
}

# pip comes first because it knows the user's own indexes and wheel folders; uv knows where PyTorch
# publishes its builds.
install_torch() {
  local torch
  torch="torch==$(pinned torch)+$BUILD"
  if [[ $BUILD == cpu ]]; then
    "$VENV/bin/python" -m pip install --quiet --no-deps "$torch" 2>/dev/null ||
      install --no-deps --torch-backend cpu "$torch" 2>/dev/null ||
      echo "The CPU build of torch cannot be had here; taking the larger default one." >&2
  elif [[ $BUILD == cu12? ]]; then
    install --torch-backend "$BUILD" "$torch" ||
      fail "this driver or GPU needs torch's $BUILD build, which could not be installed." \
        "Allow download.pytorch.org, or use NVIDIA driver 580 or newer on a Turing or later GPU."
  fi
}

# The packages that the project's own requirements must not bring.
left_out() {
  if [[ $BUILD == none || $BUILD == cu12? ]]; then
    printf 'torch\nvllm\n' # the lock has them for CUDA 13
  elif [[ $BUILD == cpu && $(uname) == Linux ]]; then
    cat "$ROOT/scripts/gpu-only.txt"
  fi
}

set_up() {
  echo "Setting up $VENV ${EXTRAS:+with $EXTRAS }..." >&2
  local changes_torch=
  if [[ $(uname) == Linux && $BUILD != none && $BUILD != "$(cat "$VENV/build" 2>/dev/null)" ]]; then
    changes_torch=1
    if [[ $BUILD == cpu ]]; then check_disk 4; else check_disk 12; fi
  fi
  if ! "$VENV/bin/python" -m pip --version >/dev/null 2>&1; then
    local python
    python=$(find_python)
    "$python" -m venv "$VENV"
  fi
  "$VENV/bin/python" -m pip install --quiet --quiet --disable-pip-version-check "uv==$(pinned uv)"
  if [[ -n $changes_torch ]]; then # any build satisfies the pin, so another one would stay
    rm -f "$VENV"/.installed-* "$VENV/build"
    "$VENV/bin/uv" pip uninstall --quiet --python "$VENV" torch torchaudio torchvision vllm
  fi
  if [[ $(uname) == Linux && $BUILD != none ]]; then install_torch; fi
  left_out >"$VENV/left-out.txt"
  # uv splits paths at spaces, so these are relative.
  (cd "$ROOT" && install --constraints requirements.lock --excludes .venv/left-out.txt \
    --editable ".${EXTRAS:+[$EXTRAS]}")
  # Sandbox workers write no bytecode, and would compile their own source at every start.
  "$VENV/bin/python" -m compileall -q "$ROOT/sandbox"
  [[ $BUILD == none ]] || echo "$BUILD" >"$VENV/build"
}

EXTRAS=${EXTRAS:-}
BUILD=$(wanted_build)
[[ -z ${WITHOUT_TORCH:-} ]] || BUILD=none
STAMP=$VENV/.installed-$({ echo "$ROOT"; cat "$LOCK" "$ROOT/pyproject.toml"; } | cksum | tr ' ' -)
if [[ ! -e $STAMP-$BUILD-$EXTRAS ]]; then
  set_up >&2
  [[ -e $STAMP-none- ]] || rm -f "$VENV"/.installed-* # those of other pins no longer hold
  touch "$STAMP-none-" "$STAMP-$BUILD-" "$STAMP-$BUILD-$EXTRAS"
fi
export PATH=$VENV/bin:$PATH
