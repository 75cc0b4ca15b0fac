#!/usr/bin/env bash
# usage: derive.sh TEST RULE...
# The cost model's pick must match the test's KERNELS and CHECK lines, and must
# not with any one of the rules disabled. The target's small caches let small
# shapes stand for large ones.
set -euo pipefail
test=$1
shift
extract() {
  luminal-opt "$test" --luminal-saturate="$1" \
    --luminal-extract="target=@$(dirname "$0")/small-caches.json $1"
}
matches() {
  FileCheck "$test" --check-prefix=KERNELS <<<"$1" && FileCheck "$test" <<<"$1"
}
with=$(extract "")
matches "$with"
for rule in "$@"; do
  without=$(extract "disable-rule=$rule")
  if matches "$without" 2>/dev/null; then
    echo "the result is still there without $rule" >&2
    exit 1
  fi
done
