#!/usr/bin/env bash
# Runs the torch.compile back end's tests on the newest PyTorch, in an environment of its own.
# Run tools/test.sh first, for the Python module. Arguments go to pytest, and replace the tests.
source "$(dirname "$0")/setup.sh"

environment=$dev_dir/newest-torch
[[ -x $environment/bin/pip ]] || /usr/bin/python3 -m venv "$environment"
"$environment/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir --no-compile \
  --upgrade expecttest numpy pytest torch torchvision transformers

mapfile -t tests < <(grep -lE 'solder\.torch|from compiling' test/python/test_*.py)
(($#)) || set -- "${tests[@]}"
"$environment/bin/python" -c 'import torch; print("PyTorch", torch.__version__)'
PYTHONPATH=$PWD/build/python "$environment/bin/python" -m pytest -q "$@"
