// RUN: luminal-opt %s --luminal-optimize="budget=0" --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: not luminal-opt %s --luminal-optimize="target=cuda:sm_80" 2>&1 | FileCheck %s --check-prefix=GPU
// GPU: error: luminal-optimize writes code only for CPUs, and 'cuda:sm_80' is a GPU
// RUN: not luminal-opt %s --luminal-optimize="disable-rule=nothing" 2>&1 | FileCheck %s --check-prefix=RULE
// RULE: error: {{.*}}'nothing'

// A search in the stock mlir-opt gives the same code when it is replayed, or taken from the cache.
// RUN: rm -rf %t.cache
// RUN: mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin -o %t.searched \
// RUN:   --pass-pipeline="builtin.module(luminal-optimize{max-candidates=2 record-timings=%t.json cache-dir=%t.cache})"
// RUN: luminal-opt %s --luminal-optimize="max-candidates=2 timings=%t.json" | diff - %t.searched
// RUN: luminal-opt %s --luminal-optimize="budget=0 cache-dir=%t.cache" | diff - %t.searched

// CHECK: func.func @main(%arg0: tensor<32x32xf32> loc("a"))
// CHECK-NEXT: call @luminal_island0(%arg0) {{.*}} loc(fused["model.py":3:1, "model.py":4:1])
// CHECK-NEXT: return {{.*}} loc("model.py":5:1)
// CHECK-NEXT: } loc("model.py":1:1)
// CHECK: func.func private @luminal_kernel
// CHECK: math.fma {{.*}}"model.py":4:1
!t = tensor<32x32xf32>
func.func @main(%a: !t loc("a")) -> !t {
  %zeros = arith.constant dense<0.0> : !t loc("model.py":2:1)
  %c = linalg.matmul ins(%a, %a : !t, !t) outs(%zeros : !t) -> !t loc("model.py":3:1)
  %d = arith.addf %c, %a : !t loc("model.py":4:1)
  return %d : !t loc("model.py":5:1)
} loc("model.py":1:1)
