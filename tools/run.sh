#!/usr/bin/env bash
# Installs what is missing, builds, and runs a fused softmax on the GPU, or else on the CPU.
source "$(dirname "$0")/setup.sh"

configure build
build build solder solder-runtime solder-cli solder-opt example-softmax
build/bin/example-softmax
