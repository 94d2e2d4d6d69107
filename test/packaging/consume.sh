#!/usr/bin/env bash
# Builds and runs the programs in consumer/ outside the checkout, getting Solder by one route.
# usage: consume.sh install|pkg-config|archive|deb|fetch-content BUILD-FOLDER
set -euo pipefail
route=$1 build=$2
here=$(cd "$(dirname "$0")" && pwd)
checkout=$(cd "$here/../.." && pwd)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$here/consumer" "$work/source"
cd "$work"
export SOLDER_CACHE_DIR=$work/cache

need() { "$@" &>/dev/null || { echo "Skipped, since '$*' fails." && exit 77; }; }
setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# What is installed must still work after a move.
install_and_move() {
  cmake --install "$build" --prefix "$work/elsewhere"
  mv elsewhere prefix
}

build_with_cmake() {
  cmake -S source -B out -G "$(setting CMAKE_GENERATOR)" "$@"
  cmake --build out --parallel "$(nproc)"
}

case $route in
install)
  install_and_move
  ;;
pkg-config)
  need pkg-config --version
  install_and_move
  ;;
archive)
  cpack --config "$build/CPackConfig.cmake" -G TGZ -B packages
  mkdir prefix && tar -xf packages/solder-*.tar.gz -C prefix --strip-components=1
  ;;
deb)
  need dpkg-deb --version
  cpack --config "$build/CPackConfig.cmake" -G DEB -B packages
  dpkg-deb --extract packages/solder_*.deb root && mv root/usr prefix
  ;;
fetch-content)
  need git -C "$checkout" ls-files --error-unmatch CMakeLists.txt
  settings=(-DSOLDER_URL="file://$checkout" -DSOLDER_COMMIT="$(git -C "$checkout" rev-parse HEAD)")
  for name in SOLDER_{LLVM_CONFIG,CUDA_INCLUDE_DIR,LIBDEVICE,DLPACK_INCLUDE_DIR}; do
    settings+=("-D$name=$(setting "$name")")
  done
  # The system's own compiler builds it here, which keeps that working too.
  if command -v ccache >/dev/null; then
    export CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
    settings+=(-DCMAKE_CXX_COMPILER_LAUNCHER="$checkout/tools/cached-compile.sh")
  fi
  build_with_cmake "${settings[@]}"
  out/lazy
  exit
  ;;
esac

if [[ $route == pkg-config ]]; then
  PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name solder.pc)")
  export PKG_CONFIG_PATH LD_LIBRARY_PATH=$PKG_CONFIG_PATH/..
  read -ra solder <<<"$(pkg-config --cflags --libs solder)"
  read -ra runtime <<<"$(pkg-config --cflags --libs solder-runtime)"
  mkdir out
  c++ -std=c++17 source/lazy.cpp -o out/lazy "${solder[@]}"
  cc source/planned.c -o out/planned -I"$(setting SOLDER_DLPACK_INCLUDE_DIR)" "${runtime[@]}"
else
  build_with_cmake -DCMAKE_PREFIX_PATH="$work/prefix"
fi
out/lazy
prefix/bin/solder compile source/squares.json --device cpu --size n=1..8 --unaligned -o squares.plan
# The runtime stands alone.
find prefix -name 'libsolder.so*' -delete
out/planned squares.plan
