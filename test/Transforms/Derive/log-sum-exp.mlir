// A log-sum-exp reads its row once.

// RUN: %derive %s rebase-running split-reduction share-loops inline
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.kernel{{.*}} shared_loops
// CHECK-DAG: luminal.max_reduce %{{.*}} over [j.0]{{ }}
// CHECK-DAG: luminal.scan max %{{.*}} over [j.0]
// CHECK-DAG: luminal.previous
// CHECK-DAG: luminal.sum_reduce %{{.*}} repair({{.*}}) over [j.0]
luminal.region @log_sum_exp axes(i = 4, j = 100000) constants [] {
^bb0(%X: tensor<4x100000xf32>):
  %x = luminal.load %X[i, j] : tensor<4x100000xf32> -> !luminal.term<f32, i, j>
  %top = luminal.max_reduce %x over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %below = luminal.call sub(%x, %top) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %e = luminal.call exp(%below) : !luminal.term<f32, i, j>
  %total = luminal.sum_reduce %e over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %log = luminal.call log(%total) : !luminal.term<f32, i>
  %sum = luminal.add %log, %top : !luminal.term<f32, i>
  %result = luminal.store %sum to [i] : !luminal.term<f32, i> -> tensor<4xf32>
  luminal.yield %result : tensor<4xf32>
}

func.func @main(%X: tensor<4x100000xf32>) -> tensor<4xf32> {
  %0 = luminal.launch @log_sum_exp(%X) : (tensor<4x100000xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
