#!/usr/bin/env bash
# A shared library of Solder's exports only its own names, and needs only the system's libraries:
# no LLVM that could clash with its host's, and no NVIDIA driver.
set -euo pipefail
library=$1

exported=$(nm --dynamic --defined-only --demangle --format=just-symbols "$library")
needed=$(objdump --private-headers "$library" | awk '$1 == "NEEDED" { print $2 }')
undefined=$(nm --dynamic --undefined-only --demangle --format=just-symbols "$library")
grep -q '^solder_.*last_error' <<<"$exported"
grep -q '^libc\.so' <<<"$needed"

status=0
# refuse MESSAGE GREP-ARGUMENTS...: fails if a line of the input matches.
refuse() {
  if grep -E -m 20 "${@:2}"; then
    echo "^ $library $1" && status=1
  fi
}
refuse "exports names of others" -v '^((typeinfo|typeinfo name|vtable) for )?solder(_|::)' \
  <<<"$exported"
refuse "exports its internals" '^solder::(detail|trace|jit|report|runtime|codegen)::' <<<"$exported"
refuse "exports names that mention LLVM" -i 'llvm|mlir' <<<"$exported"
refuse "leaves these to its host" '^(llvm::|mlir::|LLVM|cu[A-Z])' <<<"$undefined"
refuse "needs these libraries" -v '^(ld-linux|lib(c|m|dl|pthread|gcc_s|stdc\+\+|z|zstd)\.so)' \
  <<<"$needed"
exit $status
