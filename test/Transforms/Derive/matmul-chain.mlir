// A chain of products is taken in the order of least work.

// RUN: %derive %s swap-sums
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS-COUNT-2: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.kernel{{.*}} -> tensor<16x16xf32>
// CHECK: luminal.kernel{{.*}} -> tensor<512x16xf32>
luminal.region @chain axes(i = 512, j = 512, k = 16, l = 16) constants [] {
^bb0(%A: tensor<512x16xf32>, %B: tensor<512x16xf32>, %C: tensor<512x16xf32>):
  %a = luminal.load %A[i, k] : tensor<512x16xf32> -> !luminal.term<f32, i, k>
  %b = luminal.load %B[j, k] : tensor<512x16xf32> -> !luminal.term<f32, j, k>
  %c = luminal.load %C[j, l] : tensor<512x16xf32> -> !luminal.term<f32, j, l>
  %ab = luminal.mul %a, %b : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
  %s = luminal.sum_reduce %ab over [k] : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, j>
  %sc = luminal.mul %s, %c : (!luminal.term<f32, i, j>, !luminal.term<f32, j, l>) -> !luminal.term<f32, i, j, l>
  %y = luminal.sum_reduce %sc over [j] : !luminal.term<f32, i, j, l> -> !luminal.term<f32, i, l>
  %result = luminal.store %y to [i, l] : !luminal.term<f32, i, l> -> tensor<512x16xf32>
  luminal.yield %result : tensor<512x16xf32>
}

func.func @main(%A: tensor<512x16xf32>, %B: tensor<512x16xf32>, %C: tensor<512x16xf32>) -> tensor<512x16xf32> {
  %0 = luminal.launch @chain(%A, %B, %C) : (tensor<512x16xf32>, tensor<512x16xf32>, tensor<512x16xf32>) -> tensor<512x16xf32>
  return %0 : tensor<512x16xf32>
}
