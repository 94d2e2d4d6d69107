#!/usr/bin/env bash
# Runs every linter. clang-tidy and mypy need the build that tools/test.sh leaves.
source "$(dirname "$0")/setup.sh"

install_packages lint
install_wheels lint-wheels
export RUFF_CACHE_DIR=$dev_dir/ruff MYPY_CACHE_DIR=$dev_dir/mypy

failed=()
# lint NAME COMMAND...: all linters run, so that one pass shows every finding.
lint() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}
# on PATTERN... -- COMMAND...: runs the command on the project's files that match.
on() {
  local patterns=()
  while [[ $1 != -- ]]; do patterns+=("$1") && shift; done
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 -r "${@:2}"
}

lint clang-format on '*.c' '*.cpp' '*.cu' '*.h' -- clang-format-22 --dry-run --Werror
lint shellcheck on '*.sh' .ci/run -- shellcheck --external-sources --source-path=SCRIPTDIR
lint ruff "$python" -m ruff check --quiet .
lint ruff-format "$python" -m ruff format --quiet --check .
lint mypy "$python" -m mypy
lint clang-tidy on '*.c' '*.cpp' -- "$python" tools/tidy.py --build build --cache "$dev_dir/tidy"

if ((${#failed[@]})); then
  echo "Linters that failed: ${failed[*]}" >&2
  exit 1
fi
