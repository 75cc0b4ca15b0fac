// RUN: luminal-opt %s --convert-luminal-to-vector=target=cpu:x86-64-v3 | FileCheck %s
// RUN: not luminal-opt %s --convert-luminal-to-vector=target=gpu 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: target 'gpu' is not available

!t = tensor<32xf32>
!e = !luminal.term<f32, i>

// The two kernels differ only in when they run and where they came from.
// CHECK: func.func private @kernel0(
// CHECK-SAME: memref<32xf32> {llvm.noalias}, %{{.*}}: memref<32xf32> {llvm.noalias}, %{{.*}}: memref<32xf32> {llvm.noalias},
// CHECK-SAME: xi8> {llvm.noalias}, %{{.*}}: index, %{{.*}}: index)
// CHECK: scf.for
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK-NOT: @kernel1
luminal.region @region0 axes() constants [1] {
^bb0(%x: !t, %w: !t):
  %doubled = luminal.kernel at_load(%w, %w) axes(i = 32 by [1, 8]) {sources = ["one"]} : (!t, !t) -> !t {
  ^bb0(%a: !t, %b: !t):
    %0 = luminal.load %a[i] : !t -> !e
    %1 = luminal.load %b[i] : !t -> !e
    %2 = luminal.add %0, %1 : !e
    %3 = luminal.store %2 to [i] tile [i.0 cores, i.1, i.2 lanes] : !e -> !t
    luminal.yield %3 : !t
  }
  %sum = luminal.kernel(%x, %doubled) axes(i = 32 by [1, 8]) {sources = ["other"]} : (!t, !t) -> !t {
  ^bb0(%a: !t, %b: !t):
    %0 = luminal.load %a[i] : !t -> !e
    %1 = luminal.load %b[i] : !t -> !e
    %2 = luminal.add %0, %1 : !e
    %3 = luminal.store %2 to [i] tile [i.0 cores, i.1, i.2 lanes] : !e -> !t
    luminal.yield %3 : !t
  }
  luminal.yield %sum : !t
}

// CHECK: memref.global "private" constant @constant0 : memref<128xi8>
// CHECK: memref.global "public" constant @luminal_arena_bytes_f : memref<i64> = dense<256>

// Both launches share the packed constant.
// CHECK-LABEL: func.func @luminal_load_f(%arg0: memref<32xf32>, %arg1: memref<256xi8>)
// CHECK: memref.get_global @constant0
// CHECK: call @kernel0
// CHECK-NEXT: return

// CHECK-LABEL: func.func @luminal_run_f(%arg0: memref<32xf32>, %arg1: memref<32xf32>, %arg2: memref<256xi8>)
// CHECK: %[[TASKS:.*]] = arith.constant 4 : index
// CHECK-NEXT: call @kernel0(%arg0, {{.*}}, %[[TASKS]])
// CHECK: call @kernel0(%{{[^,]*}}, %{{[^,]*}}, %arg1,
// CHECK-NEXT: return
func.func @f(%x: !t) -> !t {
  %w = luminal.constant dense<1.5> : !t
  %0 = luminal.launch @region0(%x, %w) : (!t, !t) -> !t
  %1 = luminal.launch @region0(%0, %w) : (!t, !t) -> !t
  return %1 : !t
}
