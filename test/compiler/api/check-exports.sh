#!/usr/bin/env bash
# Fails unless the library exports only Solder's public names, and needs neither LLVM nor a driver.
set -euo pipefail

exports=$(nm --dynamic --defined-only --demangle "$1" | cut -d ' ' -f 3-)
needed=$(readelf --dynamic "$1" | grep NEEDED)
grep -qx solder_program_run <<<"$exports"
if grep -Ev '^(solder_|(typeinfo for |typeinfo name for |vtable for )?solder::)' <<<"$exports" ||
  grep -E '^solder::(detail|trace|jit|runtime|codegen)::|llvm|mlir' <<<"$exports" ||
  grep -Ei 'llvm|mlir|cuda' <<<"$needed"; then
  echo "$1 must not export or need the above." >&2
  exit 1
fi
