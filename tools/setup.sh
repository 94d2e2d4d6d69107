# shellcheck shell=bash
# What the scripts in this folder share: installing what is missing, and building. Source it.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Downloads and caches live outside the checkout, so that a new clone starts warm.
dev_dir=${SOLDER_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/solder-dev}
mkdir -p "$dev_dir"
export CCACHE_DIR=${CCACHE_DIR:-$dev_dir/ccache} CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime
# Tests run side by side, and OpenMP threads that spin would take each other's cores.
export OMP_WAIT_POLICY=passive
compilers=(-DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
  -DCMAKE_CXX_COMPILER_LAUNCHER="$PWD/tools/cached-compile.sh")

# install_packages LIST: installs the missing ones of the Debian packages in tools/packages/LIST.txt.
install_packages() {
  local package packages missing=() as_root=()
  packages=$(sed 's/#.*//' "tools/packages/$1.txt")
  for package in $packages; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "These scripts need Debian 12. Elsewhere, see docs/building.md for plain CMake." >&2
    exit 1
  fi
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq || echo "Going on with the package lists at hand." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# install_wheels LIST: puts tools/packages/LIST.txt into the Python environment, and sets `python`.
# SOLDER_PYTHON names an interpreter to use as it is instead.
install_wheels() {
  python=${SOLDER_PYTHON:-$dev_dir/venv/bin/python}
  [[ -z ${SOLDER_PYTHON:-} ]] || return 0
  [[ -x $dev_dir/venv/bin/pip ]] || /usr/bin/python3 -m venv "$dev_dir/venv"
  local list=tools/packages/$1.txt installed=$dev_dir/venv/$1.txt
  cmp -s "$list" "$installed" && return
  echo "Installing $list into $dev_dir/venv"
  "$python" -m pip install --quiet --disable-pip-version-check --no-cache-dir -r "$list"
  cp "$list" "$installed"
}

# Sets `cuda_home` to a folder with CUDA's headers and libdevice: a toolkit, else NVIDIA's wheels.
find_cuda_files() {
  local wheels=$dev_dir/cuda
  for cuda_home in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda "$wheels/nvidia/cu13"; do
    [[ -f $cuda_home/include/cuda.h && -d $cuda_home/include/nvtx3 ]] &&
      [[ -f $cuda_home/nvvm/libdevice/libdevice.10.bc ]] && return
  done
  echo "No CUDA toolkit: fetching its headers and libdevice into $wheels"
  /usr/bin/python3 -m venv "$dev_dir/venv"
  "$dev_dir/venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --upgrade \
    --target "$wheels" -r tools/packages/cuda-wheels.txt
}

# Installs what a build needs, and sets `cuda_files` to the CMake arguments that name CUDA's part.
prepare_build() {
  install_packages build
  find_cuda_files
  cuda_files=(-DSOLDER_CUDA_INCLUDE_DIR="$cuda_home/include"
    -DSOLDER_LIBDEVICE="$cuda_home/nvvm/libdevice/libdevice.10.bc")
}

# configure FOLDER [CMAKE ARGUMENTS...]
configure() {
  local folder=$1 first_time=()
  shift
  prepare_build
  # A folder that someone configured by hand keeps its generator and compilers.
  [[ -f $folder/CMakeCache.txt ]] || first_time=(-G Ninja "${compilers[@]}")
  cmake -S . -B "$folder" --log-level=WARNING "${first_time[@]}" "${cuda_files[@]}" "$@"
}

# build FOLDER [TARGETS...]
build() {
  local folder=$1
  shift
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${1:+--target "$@"}
}
