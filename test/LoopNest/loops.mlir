// RUN: luminal-opt %s --split-input-file --convert-luminal-to-vector=target=cpu:x86-64-v3 | FileCheck %s

// A panel is packed in its home loop, a 2 by 16 tile takes four multiply-adds a
// step, and the last, short panel is laid out apart with one vector of 5 lanes.
// CHECK-LABEL: func.func private @kernel0
// CHECK: scf.for
// CHECK:   scf.for
// CHECK-COUNT-2: vector.load %arg1
// CHECK:   scf.for
// CHECK:     scf.for
// CHECK-COUNT-4: math.fma {{.*}} : vector<8xf32>
// CHECK-NOT: math.fma
// CHECK: scf.if
// CHECK:   vector.load %arg1{{.*}} vector<5xf32>
// CHECK-COUNT-2: math.fma
// CHECK-NOT: math.fma
// CHECK-COUNT-2: vector.store {{.*}} %arg2{{.*}} vector<5xf32>
luminal.region @r axes() constants [] {
^bb0(%A: tensor<6x9xf32>, %B: tensor<9x37xf32>):
  %0 = luminal.kernel(%A, %B) axes(i = 6 by [1, 2], j = 37 by [1, 16], k = 9) : (tensor<6x9xf32>, tensor<9x37xf32>) -> tensor<6x37xf32> {
  ^bb0(%a: tensor<6x9xf32>, %b: tensor<9x37xf32>):
    %x = luminal.load %a[i, k] : tensor<6x9xf32> -> !luminal.term<f32, i, k>
    %y = luminal.load %b[k, j] : tensor<9x37xf32> -> !luminal.term<f32, j, k>
    %panel = luminal.contiguous %y tile [k, j.2 lanes] in cache : !luminal.term<f32, j, k>
    %p = luminal.mul %x, %panel : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
    %c = luminal.sum_reduce %p over [k] tile [i.2 unrolled, j.2 lanes] in register : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, j>
    %out = luminal.store %c to [i, j] tile [j.0 cores, i.0, i.2 unrolled, j.2 lanes] : !luminal.term<f32, i, j> -> tensor<6x37xf32>
    luminal.yield %out : tensor<6x37xf32>
  }
  luminal.yield %0 : tensor<6x37xf32>
}
func.func @main(%a: tensor<6x9xf32>, %b: tensor<9x37xf32>) -> tensor<6x37xf32> {
  %0 = luminal.launch @r(%a, %b) : (tensor<6x9xf32>, tensor<9x37xf32>) -> tensor<6x37xf32>
  return %0 : tensor<6x37xf32>
}

// -----

// Two independent sums share a loop and a load. The third needs them finished.
// Each is too long for an f32 accumulator.
// CHECK-LABEL: func.func private @kernel0
// CHECK: scf.for
// CHECK: memref.load %arg0
// CHECK-NOT: memref.load %arg0
// CHECK: arith.addf {{.*}} : f64
// CHECK-NOT: scf.for
// CHECK: math.fma {{.*}} : f64
// CHECK: scf.for
// CHECK: memref.load %arg0
// CHECK-NOT: scf.for
luminal.region @r axes() constants [] {
^bb0(%X: tensor<99999xf32>):
  %0 = luminal.kernel(%X) axes(i = 99999) shared_loops : (tensor<99999xf32>) -> tensor<f32> {
  ^bb0(%in: tensor<99999xf32>):
    %x = luminal.load %in[i] : tensor<99999xf32> -> !luminal.term<f32, i>
    %sum = luminal.sum_reduce %x over [i] in register : !luminal.term<f32, i> -> !luminal.term<f32>
    %xx = luminal.mul %x, %x : !luminal.term<f32, i>
    %squares = luminal.sum_reduce %xx over [i] in register : !luminal.term<f32, i> -> !luminal.term<f32>
    %both = luminal.add %sum, %squares : !luminal.term<f32>
    %shifted = luminal.add %x, %both : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
    %last = luminal.sum_reduce %shifted over [i] in register : !luminal.term<f32, i> -> !luminal.term<f32>
    %out = luminal.store %last to [] : !luminal.term<f32> -> tensor<f32>
    luminal.yield %out : tensor<f32>
  }
  luminal.yield %0 : tensor<f32>
}
func.func @main(%x: tensor<99999xf32>) -> tensor<f32> {
  %0 = luminal.launch @r(%x) : (tensor<99999xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}
