#!/usr/bin/env bash
# usage: utils/tidy.sh [-p BUILD_FOLDER] FILE.cpp...
# Runs clang-tidy on those files of a finished build, on every core.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
database=$root/build
if [ "${1:-}" = -p ]; then
  database=$2
  shift 2
fi

# As a system folder, the generated headers are skipped without being visited.
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" \
  clang-tidy-22 --quiet -p "$database" --extra-arg=-fno-caret-diagnostics \
  --extra-arg=-isystem"$root/build/include"
