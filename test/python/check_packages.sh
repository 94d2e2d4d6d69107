#!/usr/bin/env bash
# Installs Solder from a wheel and from a git URL, and runs the quick start with each, outside the
# checkout. Each install compiles the whole library, so this is no part of the default tests.
#
# The Python that $PYTHON names (default python3) needs pip, NumPy and PyTorch. Arguments go to pip.
set -euo pipefail

root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$root/docs/examples/python/quick_start.py" "$scratch"
cd "$scratch"

# try_package FOLDER PIP_ARGUMENTS...
try_package() {
  "$python" -m pip install --quiet --no-deps --target "$scratch/$1" "${@:2}"
  export PYTHONPATH=$scratch/$1
  "$python" -c "import solder; assert solder.__file__.startswith('$PYTHONPATH')"
  "$python" quick_start.py
  unset PYTHONPATH
  echo "$1: passed"
}

"$python" -m pip wheel --quiet --no-deps --wheel-dir wheels "$@" "$root"
ls -lh wheels
try_package wheel wheels/*.whl
try_package git "$@" "git+file://$root"
