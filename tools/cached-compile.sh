#!/usr/bin/env bash
# A compiler launcher that gets the good of both ccache and the precompiled header.
#
# That header holds its checkout's path, so ccache would miss in every new clone. It only saves
# time, so ccache is shown the command without it, and on a miss calls this script to add it again.

if [[ -v SOLDER_PCH_FLAGS ]]; then
  readarray -t pch_flags < <(printf %s "$SOLDER_PCH_FLAGS")
  exec "$@" "${pch_flags[@]}"
fi
[[ ${*: -1} != *cmake_pch* ]] || exec "$@" # This command makes the header.

command=() pch_flags=()
while (($#)); do
  if [[ $1 == -Xclang && ${4:-} == *cmake_pch* && $2 == -include* ]]; then # Clang's spelling.
    pch_flags+=("${@:1:4}") && shift 4
  elif [[ $1 == -include && $2 == *cmake_pch* ]]; then # GCC's.
    pch_flags+=("${@:1:2}") && shift 2
  else
    command+=("$1") && shift
  fi
done
if ((${#pch_flags[@]})); then
  SOLDER_PCH_FLAGS=$(printf '%s\n' "${pch_flags[@]}")
  export SOLDER_PCH_FLAGS CCACHE_PREFIX=$0
fi
exec ccache "${command[@]}"
