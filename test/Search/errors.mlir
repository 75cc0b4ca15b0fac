// RUN: rm -rf %t && mkdir %t
// RUN: luminal-opt %S/Inputs/matmul.mlir --luminal-partition -o %t/terms.mlir
// RUN: refuse() { not luminal-opt %t/terms.mlir --luminal-profile="$1" >> %t/log 2>&1; }
// RUN: refuse_line() { printf 'luminal-timings 1\n\n%%b\n' "$1" > %t/timings; refuse timings=%t/timings; }

// RUN: refuse budget=-1
// CHECK: error: the budget must be 0 or more seconds
// RUN: refuse budget=nan
// CHECK: error: the budget must be 0 or more seconds
// RUN: refuse max-candidates=-1
// CHECK: error: max-candidates must be 0 or more
// RUN: refuse device=abacus
// CHECK: error: there is no device 'abacus'
// RUN: refuse target=cpu:abacus
// CHECK: error: {{.*}}abacus
// RUN: refuse disable-rule=no-such-rule
// CHECK: error: {{.*}}no-such-rule
// RUN: refuse worker=%t/absent
// CHECK: error: cannot find the search's worker program at {{.*}}absent
// RUN: refuse "check-candidates=1 worker=%t/absent"
// CHECK: error: cannot check candidates: cannot find the search's worker
// RUN: refuse "cache-only cache-dir=%t/empty"
// CHECK: error: region @region0 is not in the cache
// RUN: refuse "budget=0 record-timings=%t/absent/timings"
// CHECK: error: {{.*}}absent/timings

// RUN: refuse timings=%t/absent
// CHECK: error: {{.*}}absent
// RUN: echo "luminal-timings 2" > %t/timings && refuse timings=%t/timings
// CHECK: timings:1: expected 'luminal-timings 1'
// RUN: refuse_line "region0 first passed 1"
// CHECK: timings:3: expected REGION CANDIDATE STEP OUTCOME
// RUN: refuse_line "region0 0 last passed 1"
// CHECK: timings:3: the step must be one of first, hostile, final
// RUN: refuse_line "region0 0 first won 1"
// CHECK: timings:3: the outcome must be one of passed, cut-off, rejected, unavailable
// RUN: refuse_line "region0 0 first passed nan"
// CHECK: timings:3: 'nan' is not a time in seconds
// RUN: refuse_line "region0 0 first passed"
// CHECK: timings:3: a candidate that passed needs a time above 0
// RUN: refuse_line "region0 0 first rejected\nregion0 0 first rejected"
// CHECK: timings:4: this step is given twice

// RUN: not luminal-worker 2>> %t/log 3<&-
// CHECK: luminal-worker is started by the search, not by hand

// RUN: FileCheck %s < %t/log
