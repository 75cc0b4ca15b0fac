// RUN: luminal-opt %s --luminal-to-cpu="target=cpu:x86-64-v3 budget=0" > %t.mlir
// RUN: FileCheck %s < %t.mlir --implicit-check-not=luminal. --implicit-check-not=unrealized
// RUN: mlir-translate --mlir-to-llvmir %t.mlir | llvm-as -o /dev/null
// RUN: luminal-opt %s --luminal-to-cpu="target=cpu:x86-64-v3 budget=0 disable-rule=vectorize" \
// RUN:   | FileCheck %s --check-prefix=SCALAR --implicit-check-not="vector<8xf32>"
// RUN: not luminal-opt %s --luminal-to-cpu="device=cuda" 2>&1 | FileCheck %s --check-prefix=DEVICE

// A recorded search gives the same code when it is replayed, or taken from the cache.
// RUN: rm -rf %t.cache
// RUN: luminal-opt %s --luminal-to-cpu="max-candidates=2 seed=1 record-timings=%t.json cache-dir=%t.cache" > %t.searched
// RUN: luminal-opt %s --luminal-to-cpu="max-candidates=2 seed=1 timings=%t.json" | diff - %t.searched
// RUN: luminal-opt %s --luminal-to-cpu="budget=0 cache-dir=%t.cache" | diff - %t.searched

// CHECK: llvm.func @kernel0(%{{.*}}: !llvm.ptr {llvm.noalias}
// CHECK: llvm.intr.fma({{.*}} -> vector<8xf32>
// CHECK: llvm.mlir.global external constant @luminal_arena_bytes_main
// CHECK: llvm.func @luminal_load_main
// CHECK: llvm.func @luminal_run_main(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: !llvm.ptr)
// CHECK: llvm.call @kernel
// SCALAR: llvm.func @luminal_run_main
// DEVICE: error: {{.*}}'cuda'
!t = tensor<32x32xf32>
func.func @main(%a: !t, %b: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %c : !t
}
