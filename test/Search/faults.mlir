// A faulty candidate is reported and dropped, and the search goes on.

// RUN: rm -rf %t && mkdir %t
// RUN: luminal-opt %S/Inputs/matmul.mlir --luminal-partition -o %t/terms.mlir
// RUN: touch %t/worker && chmod +x %t/worker
// DEFINE: %{fault} =
// DEFINE: %{spoil} = printf '#!/bin/sh\nexec %python %S/Inputs/faulty_worker.py %{fault}\n' > %t/worker
// DEFINE: %{search} = %{spoil} && luminal-opt %t/terms.mlir -o /dev/null 2>&1 \
// DEFINE:   --luminal-profile="max-candidates=3 worker=%t/worker remarks" \
// DEFINE:   | FileCheck %s --implicit-check-not=warning

// REDEFINE: %{fault} = crash 1
// RUN: %{search} --check-prefixes=CRASH,CHECK
// CRASH: warning: rejected candidate 1 of @region0: the worker ended with signal 11

// REDEFINE: %{fault} = hang 1
// RUN: %{search} --check-prefixes=HANG,CHECK
// HANG: warning: rejected candidate 1 of @region0: it hung

// REDEFINE: %{fault} = half 1
// RUN: %{search} --check-prefixes=HALF,CHECK
// HALF: warning: rejected candidate 1 of @region0: on random inputs, result 0 at [23, 0] was never written

// REDEFINE: %{fault} = nan 1
// RUN: %{search} --check-prefixes=NAN,CHECK
// NAN: warning: rejected candidate 1 of @region0: on random inputs, result 0 at {{.*}} is nan, not

// REDEFINE: %{fault} = invalid 1
// RUN: %{search} --check-prefixes=INVALID,CHECK
// INVALID: warning: rejected candidate 1 of @region0: it is not valid:

// CHECK: remark: @region0: 3 measured, candidate {{0|2}} wins

// The cost model's pick is checked like any other. Here it is off by 0.1%.
// REDEFINE: %{fault} = wrong 0
// RUN: %{search} --check-prefix=PICK
// PICK: warning: rejected candidate 0 of @region0: on random inputs, result 0 at {{.*}} (to within
// PICK: remark: @region0: 3 measured, candidate {{1|2}} wins

// A machine that stalls once is not the candidate's fault.
// REDEFINE: %{fault} = stall 1 %t/stalled
// RUN: %{search} --check-prefix=STALL
// RUN: test -e %t/stalled
// STALL: remark: @region0: 3 measured

// REDEFINE: %{fault} = wrong 2
// RUN: %{spoil}
// RUN: not luminal-opt %t/terms.mlir --luminal-profile="budget=0 check-candidates=3 worker=%t/worker" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RANDOM --implicit-check-not=error
// RANDOM: error: candidate 2 of @region0 disagrees with the reference: {{.*}} (rules: {{[a-z]}}
// RANDOM: note: the candidate is:
// RANDOM: luminal.kernel

// A worker that does not work leaves the cost model's pick.
// RUN: printf '#!/bin/sh\nexit 3\n' > %t/worker
// RUN: luminal-opt %t/terms.mlir --luminal-profile="worker=%t/worker" 2>&1 | FileCheck %s --check-prefix=BROKEN
// BROKEN: warning: cannot search @region0: the worker ended with exit status 3
// BROKEN: luminal.kernel
// RUN: not luminal-opt %t/terms.mlir --luminal-profile="check-candidates=1 worker=%t/worker" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNCHECKED
// UNCHECKED: error: cannot check candidate 0 of @region0: the worker ended with exit status 3
