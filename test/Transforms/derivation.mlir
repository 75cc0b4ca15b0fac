// RUN: luminal-opt %s --luminal-extract=target=cpu:x86-64-v3 | luminal-opt | FileCheck %s

// A view that is pushed all the way down is one step, in the kernel's axes.
// CHECK-LABEL: luminal.region @shift
// CHECK: axes(i = 7
// CHECK-SAME: derivation = [{
// CHECK-SAME: after = "sin(arg0[i + 1]) * (arg0[i + 1] - 0.5)"
// CHECK-SAME: before = "view(sin(arg0[j]) * (arg0[j] - 0.5), [j] as [i + 1])"
// CHECK-SAME: rule = "push-view"}]
luminal.region @shift axes(i = 8, j = 7) constants [] {
^bb0(%x: tensor<8xf32>):
  %0 = luminal.load %x[i] : tensor<8xf32> -> !luminal.term<f32, i>
  %1 = luminal.sin %0 : !luminal.term<f32, i>
  %half = luminal.constant 0.5 : f32
  %2 = luminal.call sub(%0, %half) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %3 = luminal.mul %1, %2 : !luminal.term<f32, i>
  %4 = luminal.reindex %3 [i] as [j + 1] : !luminal.term<f32, i> -> !luminal.term<f32, j>
  %5 = luminal.store %4 to [j] : !luminal.term<f32, j> -> tensor<7xf32>
  luminal.yield %5 : tensor<7xf32>
}

// Both kernels of a split sum rest on the rewrite. What it leaves alone is named.
// CHECK-LABEL: luminal.region @split
// CHECK-COUNT-2: derivation = [{after = "sum[i.0](sum[i.1, i.2](A))", before = "sum[i](A)", rule = "split-reduction", where = ["A = sin(arg0[i])"]}]
luminal.region @split axes(i = 4194304) constants [] {
^bb0(%x: tensor<4194304xf32>):
  %0 = luminal.load %x[i] : tensor<4194304xf32> -> !luminal.term<f32, i>
  %1 = luminal.sin %0 : !luminal.term<f32, i>
  %2 = luminal.sum_reduce %1 over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %3 = luminal.store %2 to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %3 : tensor<f32>
}

// CHECK-LABEL: luminal.region @as_written
// CHECK-NOT: derivation
luminal.region @as_written axes(i = 8) constants [] {
^bb0(%x: tensor<8xf32>):
  %0 = luminal.load %x[i] : tensor<8xf32> -> !luminal.term<f32, i>
  %1 = luminal.sin %0 : !luminal.term<f32, i>
  %2 = luminal.store %1 to [i] : !luminal.term<f32, i> -> tensor<8xf32>
  luminal.yield %2 : tensor<8xf32>
}
