#!/usr/bin/env bash
# Usage: check_packages.sh PACKAGE...
#
# Installs each package, a wheel or a git+URL, into a clean environment outside the checkout, and
# runs the README's Python example there. The environment is of the Python that $PYTHON names
# (default python3). It downloads PyTorch, so this is no part of the default tests.
set -euo pipefail

if (($# == 0)); then
  echo "Name a wheel, such as the one that tools/wheel.sh leaves in dist/, or a git+URL." >&2
  exit 2
fi
unset PYTHONPATH LD_LIBRARY_PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

awk '/^```/ { inside = $0 == "```python"; next } inside' "$(dirname "$0")/../../README.md" \
  >"$scratch/example.py"
cat >>"$scratch/example.py" <<'END'

import sys

with open("/proc/self/maps") as maps:
    libraries = {line.split()[-1] for line in maps if "libsolder" in line}
assert libraries and all(path.startswith(sys.prefix) for path in libraries), libraries
END

for package in "$@"; do
  "${PYTHON:-python3}" -m venv --clear "$scratch/venv"
  "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$package" torch
  # With an empty home no plan comes from a cache, and with an empty PATH no compiler can help.
  home=$(mktemp -d -p "$scratch")
  env --ignore-environment --chdir="$home" HOME="$home" PATH="$home" \
    "$scratch/venv/bin/python" -I "$scratch/example.py"
  echo "$package: passed"
done
