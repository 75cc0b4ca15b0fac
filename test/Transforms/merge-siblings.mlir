// RUN: luminal-opt %s --luminal-saturate | FileCheck %s

// Both products are views of one whose new axis is as long as their two.
// CHECK: luminal.region @siblings axes(i = 8, j = 64, k = 16, l = 24, m = 40)
// CHECK-DAG: luminal.reindex %[[WIDE:.*]] [m] as [k] {luminal.rule = "merge-siblings"}
// CHECK-DAG: luminal.reindex %[[WIDE]] [m] as [l + 16] {luminal.rule = "merge-siblings"}
// CHECK-DAG: luminal.load %arg1[j, m]
// CHECK-DAG: luminal.load %arg2[j, m - 16]
luminal.region @siblings axes(i = 8, j = 64, k = 16, l = 24) constants [] {
^bb0(%X: tensor<8x64xf32>, %A: tensor<64x16xf32>, %B: tensor<64x24xf32>):
  %x = luminal.load %X[i, j] : tensor<8x64xf32> -> !luminal.term<f32, i, j>
  %a = luminal.load %A[j, k] : tensor<64x16xf32> -> !luminal.term<f32, j, k>
  %b = luminal.load %B[j, l] : tensor<64x24xf32> -> !luminal.term<f32, j, l>
  %xa = luminal.mul %x, %a : (!luminal.term<f32, i, j>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
  %y = luminal.sum_reduce %xa over [j] : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, k>
  %xb = luminal.mul %x, %b : (!luminal.term<f32, i, j>, !luminal.term<f32, j, l>) -> !luminal.term<f32, i, j, l>
  %z = luminal.sum_reduce %xb over [j] : !luminal.term<f32, i, j, l> -> !luminal.term<f32, i, l>
  %both = luminal.mul %y, %z : (!luminal.term<f32, i, k>, !luminal.term<f32, i, l>) -> !luminal.term<f32, i, k, l>
  %result = luminal.store %both to [i, k, l] : !luminal.term<f32, i, k, l> -> tensor<8x16x24xf32>
  luminal.yield %result : tensor<8x16x24xf32>
}
