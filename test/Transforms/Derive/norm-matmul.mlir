// A norm scales the result of the product that follows it, in the same kernel.

// RUN: %derive %s hoist-factor inline
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK-DAG: %[[SCALE:.*]] = luminal.call rsqrt
// CHECK-DAG: %[[Y:.*]] = luminal.sum_reduce {{.*}} -> !luminal.term<f32, i, k>
// CHECK: %[[SCALED:.*]] = luminal.mul {{.*}} -> !luminal.term<f32, i, k>
// CHECK-NEXT: luminal.store %[[SCALED]]
luminal.region @norm_matmul axes(i = 64, j = 8192, k = 8) constants [] {
^bb0(%X: tensor<64x8192xf32>, %W: tensor<8192x8xf32>):
  %x = luminal.load %X[i, j] : tensor<64x8192xf32> -> !luminal.term<f32, i, j>
  %w = luminal.load %W[j, k] : tensor<8192x8xf32> -> !luminal.term<f32, j, k>
  %n = luminal.constant 8192.0 : f32
  %square = luminal.mul %x, %x : !luminal.term<f32, i, j>
  %squares = luminal.sum_reduce %square over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %mean = luminal.call div(%squares, %n) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %scale = luminal.call rsqrt(%mean) : !luminal.term<f32, i>
  %h = luminal.mul %x, %scale : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %hw = luminal.mul %h, %w : (!luminal.term<f32, i, j>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
  %y = luminal.sum_reduce %hw over [j] : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, k>
  %result = luminal.store %y to [i, k] : !luminal.term<f32, i, k> -> tensor<64x8xf32>
  luminal.yield %result : tensor<64x8xf32>
}

func.func @main(%X: tensor<64x8192xf32>, %W: tensor<8192x8xf32>) -> tensor<64x8xf32> {
  %0 = luminal.launch @norm_matmul(%X, %W) : (tensor<64x8192xf32>, tensor<8192x8xf32>) -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}
