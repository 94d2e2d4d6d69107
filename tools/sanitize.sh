#!/usr/bin/env bash
# Runs the C++ tests on the host devices under ASan and UBSan, or under TSan.
# usage: tools/sanitize.sh address|thread [CTEST ARGUMENTS...]
source "$(dirname "$0")/setup.sh"

case ${1:-} in
address) sanitizers=address,undefined ;;
thread) sanitizers=thread ;;
*) echo "usage: $0 address|thread [CTEST ARGUMENTS...]" >&2 && exit 2 ;;
esac

install_packages sanitize
configure "build-$1" -DSOLDER_SANITIZE="$sanitizers" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG"
build "build-$1"
# The tests ask for more memory than there is, to see that the library survives.
export ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1 CUDA_VISIBLE_DEVICES=
ctest --test-dir "build-$1" --parallel "$(nproc)" --output-on-failure --no-tests=error \
  --label-exclude "packaging|python" "${@:2}"
