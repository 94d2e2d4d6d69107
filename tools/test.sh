#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Arguments go to CTest: tools/test.sh -R Sum
source "$(dirname "$0")/setup.sh"

install_packages build
install_wheels test-wheels
configure build -DSOLDER_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python"
build build
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
