#!/usr/bin/env bash
# Fuzzes the readers of outside bytes with libFuzzer, ASan and UBSan.
# usage: tools/fuzz.sh [SECONDS EACH] [trace] [tensor] [plan]
source "$(dirname "$0")/setup.sh"

seconds=${1:-600}
readers=("${@:2}")
((${#readers[@]})) || readers=(trace tensor plan)

install_packages sanitize
configure build-fuzz -DSOLDER_SANITIZE=fuzzer-no-link,address,undefined \
  -DCMAKE_CXX_FLAGS_RELEASE=-O1
build build-fuzz fuzz-readers
for reader in "${readers[@]}"; do
  corpus=$dev_dir/corpus/$reader
  mkdir -p "$corpus"
  build-fuzz/bin/fuzz-readers --reader="$reader" -max_total_time="$seconds" -timeout=10 \
    -max_len=8192 -print_final_stats=1 -artifact_prefix="build-fuzz/$reader-" "$corpus"
done
