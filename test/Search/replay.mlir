// Replayed timings decide the winner, on any machine and without a worker.

// RUN: split-file %s %t
// RUN: luminal-opt %S/Inputs/matmul.mlir --luminal-partition --luminal-saturate -o %t/graph.mlir
// RUN: luminal-opt %t/graph.mlir --luminal-extract=target=cpu:x86-64-v3 -o %t/pick.mlir
// DEFINE: %{case} =
// DEFINE: %{replay} = luminal-opt %t/graph.mlir -o %t/%{case}.mlir 2>&1 \
// DEFINE:   --luminal-profile="target=cpu:x86-64-v3 timings=%t/%{case}.txt worker=%t/absent remarks"

// The cost model's second choice wins.
// REDEFINE: %{case} = second
// RUN: %{replay} | FileCheck %s --check-prefix=SECOND
// RUN: not cmp -s %t/pick.mlir %t/second.mlir
// RUN: FileCheck %s --check-prefix=SCHEDULED < %t/second.mlir
// SECOND: remark: @region0: 3 measured, candidate 1 wins, 1.0000 ms against 2.0000 ms
// SCHEDULED-NOT: luminal.egraph
// SCHEDULED: luminal.kernel

// The first choice stays if nothing is faster.
// REDEFINE: %{case} = first
// RUN: %{replay} | FileCheck %s --check-prefix=FIRST
// RUN: cmp %t/pick.mlir %t/first.mlir
// FIRST-NOT: warning
// FIRST: remark: @region0: 3 measured, candidate 0 wins

// Time counts only after both checks.
// REDEFINE: %{case} = hostile
// RUN: %{replay} | FileCheck %s --check-prefix=HOSTILE
// RUN: cmp %t/pick.mlir %t/hostile.mlir
// HOSTILE: warning: rejected candidate 1 of @region0: the timings say so (rules:
// HOSTILE: candidate 0 wins

// A runner-up wins its final.
// REDEFINE: %{case} = final
// RUN: %{replay} | FileCheck %s --check-prefix=FINAL
// FINAL: candidate 1 wins, 1.0000 ms

// The gain of a chain of wins is what a final against the first candidate shows.
// REDEFINE: %{case} = chain
// RUN: %{replay} | FileCheck %s --check-prefix=CHAIN
// CHAIN: candidate 2 wins, 3.2000 ms against 4.0000 ms

// A winner that fails its last check gives way to the runner-up.
// REDEFINE: %{case} = late
// RUN: %{replay} | FileCheck %s --check-prefix=LATE
// RUN: cmp %t/pick.mlir %t/late.mlir
// LATE: warning: rejected candidate 1
// LATE: candidate 0 wins

// REDEFINE: %{case} = none
// RUN: not %{replay} | FileCheck %s --check-prefix=NONE
// NONE: error: no candidate of @region0 passed its check

//--- second.txt
luminal-timings 1
region0 0 first passed 0.002
region0 1 first passed 0.001  # A comment.
region0 2 first passed 0.003
//--- first.txt
luminal-timings 1
region0 0 first passed 0.001
region0 1 first passed 0.002
region0 2 first cut-off
//--- hostile.txt
luminal-timings 1
region0 0 first passed 0.002
region0 1 first passed 0.001
region0 1 hostile rejected
//--- final.txt
luminal-timings 1
region0 0 first passed 0.002
region0 1 first passed 0.002
region0 1 final passed 0.001
//--- chain.txt
luminal-timings 1
region0 0 first passed 0.004
region0 1 first passed 0.003
region0 2 first passed 0.002
region0 0 final passed 0.0025
//--- late.txt
luminal-timings 1
region0 0 first passed 0.002
region0 1 first passed 0.001
region0 1 final rejected
//--- none.txt
luminal-timings 1
region0 0 first rejected
region0 1 first rejected
