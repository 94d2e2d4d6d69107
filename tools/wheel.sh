#!/usr/bin/env bash
# Builds a manylinux wheel into dist/, for the Python that $PYTHON names (default python3).
# With Python 3.12 or later the wheel is on the stable ABI, and serves every release from 3.12 on.
source "$(dirname "$0")/setup.sh"

interpreter=${PYTHON:-python3}
if ! "$interpreter" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "A wheel needs Python 3.11 or later, which '$interpreter' is not. Set PYTHON." >&2
  exit 1
fi
abi=$("$interpreter" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')

prepare_build
environment=$dev_dir/packaging-$abi
"$interpreter" -m venv --clear "$environment"
export PATH=$environment/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet -r tools/packages/packaging-wheels.txt

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tools/notices.sh "$environment/bin/python" >"$scratch/THIRD-PARTY-NOTICES.txt"
# The folder lies beside build/, so that ccache sees the same paths and has the library's objects.
arguments=("${compilers[@]}" "${cuda_files[@]}" -DSOLDER_NOTICES="$scratch/THIRD-PARTY-NOTICES.txt")
pip wheel --no-deps --no-build-isolation --no-cache-dir --wheel-dir "$scratch/plain" \
  --config-settings=build-dir="build-$abi" "${arguments[@]/#/--config-settings=cmake.args=}" .

auditwheel repair --wheel-dir "$scratch/tagged" "$scratch"/plain/*.whl
wheel=$(basename "$scratch"/tagged/*.whl)
[[ $wheel != *-abi3-* ]] || abi3audit --strict --summary "$scratch/tagged/$wheel"
mkdir -p dist
mv "$scratch/tagged/$wheel" dist
du -h "dist/$wheel"
