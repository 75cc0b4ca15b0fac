// RUN: rm -rf %t && mkdir %t
// RUN: luminal-opt %S/Inputs/matmul.mlir --luminal-partition -o %t/terms.mlir

// What a search recorded replays to the same program.
// RUN: luminal-opt %t/terms.mlir -o %t/measured.mlir 2>&1 \
// RUN:   --luminal-profile="max-candidates=7 seed=5 record-timings=%t/timings remarks" \
// RUN:   | FileCheck %s --implicit-check-not=warning --implicit-check-not=searching
// RUN: FileCheck %s --check-prefix=FILE < %t/timings
// RUN: luminal-opt %t/terms.mlir --luminal-profile="seed=5 timings=%t/timings" | cmp - %t/measured.mlir
// CHECK: remark: @region0: 7 measured, candidate {{[0-6]}} wins
// FILE: luminal-timings 1
// FILE: region0 0 first passed {{[0-9]}}
// FILE-NEXT: region0 0 hostile passed
// FILE: region0 6 first passed

// A scheduled region is left alone.
// RUN: luminal-opt %t/measured.mlir --luminal-profile="worker=%t/absent" | cmp - %t/measured.mlir

// With no budget, profiling is extraction, which needs no worker at any budget.
// RUN: luminal-opt %t/terms.mlir --luminal-extract="budget=5 worker=%t/absent" -o %t/pick.mlir
// RUN: luminal-opt %t/terms.mlir --luminal-profile="budget=0 worker=%t/absent" | cmp - %t/pick.mlir

// RUN: luminal-opt %t/terms.mlir --luminal-profile="budget=0 check-candidates=4" 2>&1 | cmp - %t/pick.mlir
