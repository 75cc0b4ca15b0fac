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

# Without clang's headers the findings are the same, and take longer.
load=()
source=$root/utils/TidyScope.cpp plugin=$root/build/TidyScope.so headers=/usr/lib/llvm-22/include
if [ -e "$headers/clang/AST/ASTContext.h" ]; then
  if [ ! "$plugin" -nt "$source" ]; then
    CCACHE_BASEDIR=$root $(command -v ccache) clang++-22 -std=c++20 -fPIC -isystem "$headers" -c "$source" -o "$plugin.$$.o"
    clang++-22 -shared "$plugin.$$.o" -o "$plugin.$$"
    rm "$plugin.$$.o"
    mv "$plugin.$$" "$plugin"
  fi
  load=(--load="$plugin")
fi

# As a system folder, the generated headers are skipped without being visited.
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" \
  clang-tidy-22 --quiet "${load[@]}" -p "$database" --extra-arg=-fno-caret-diagnostics \
  --extra-arg=-isystem"$root/build/include"
