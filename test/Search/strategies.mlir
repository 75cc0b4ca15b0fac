// Every strategy, with and without the prior, replays what it recorded.

// RUN: rm -rf %t && mkdir %t
// RUN: luminal-opt %S/Inputs/matmul.mlir --luminal-partition -o %t/terms.mlir
// DEFINE: %{options} =
// DEFINE: %{search} = luminal-opt %t/terms.mlir -o %t/measured.mlir 2>&1 \
// DEFINE:   --luminal-profile="%{options} max-candidates=6 record-timings=%t/timings remarks" \
// DEFINE:   | FileCheck %s --implicit-check-not=warning && \
// DEFINE:   luminal-opt %t/terms.mlir --luminal-profile="%{options} timings=%t/timings" | cmp - %t/measured.mlir
// CHECK: remark: @region0: 6 measured

// REDEFINE: %{options} = strategy=beam
// RUN: %{search}
// REDEFINE: %{options} = strategy=random
// RUN: %{search}
// REDEFINE: %{options} = strategy=tree no-prior
// RUN: %{search}

// RUN: not luminal-opt %t/terms.mlir --luminal-profile=strategy=greedy 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not luminal-runner %t/terms.mlir --strategy=greedy 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: there is no strategy 'greedy': use tree, beam, random

// RUN: not luminal-opt %S/Inputs/matmul.mlir --luminal-partition=size=0 2>&1 | FileCheck %s --check-prefix=SIZE
// SIZE: error: the size of regions must be from 10 to 1000
