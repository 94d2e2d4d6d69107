#!/usr/bin/env bash
# Usage: notices.sh PYTHON
#
# Prints the notices of the third-party code in Solder's library and Python module, from the
# packages that they are built with. PYTHON is an interpreter that has nanobind.
source "$(dirname "$0")/setup.sh"

interpreter=${1:?Name a Python interpreter that has nanobind.}
find_cuda_files >&2

heading() { printf '\n%s\n%s\n\n' "$1" "${1//?/=}"; }
opening_comment() { sed '/\*\//q' "$1"; }

echo "Solder's binaries hold code from these projects. Its own LICENSE has the text of Apache-2.0."

while IFS='|' read -r project package; do
  heading "$project"
  cat "/usr/share/doc/$package/copyright"
done <<'END'
LLVM and MLIR|llvm-22-dev
Zstandard|libzstd-dev
JSON for Modern C++|nlohmann-json3-dev
DLPack|libdlpack-dev
END

# Its licence asks for no notice in binaries, and Debian's file lists every library of Boost.
heading Boost.Context
sed '/^#/,$d' /usr/include/boost/context/detail/fcontext.hpp

nanobind=$("$interpreter" -c 'import nanobind; print(nanobind.__path__[0])')
heading nanobind
cat "$nanobind"-*.dist-info/licenses/LICENSE
heading robin-map
opening_comment "$nanobind/ext/robin_map/include/tsl/robin_map.h"

heading NVTX
opening_comment "$cuda_home/include/nvtx3/nvToolsExt.h"
heading "NVIDIA's libdevice, and CUDA's headers"
for terms in "$cuda_home/EULA.txt" \
  {"$cuda_home/dist-info","$dev_dir/cuda"}/nvidia_nvvm-*.dist-info/licenses/License.txt; do
  [[ ! -f $terms ]] || exec cat "$terms"
done
echo "NVIDIA's licence was not found beside $cuda_home." >&2
exit 1
