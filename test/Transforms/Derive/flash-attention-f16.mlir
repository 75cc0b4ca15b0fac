// The same in f16, with the softmax in f32 between two casts.

// RUN: %derive %s hoist-factor rebase-running split-reduction share-loops inline
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.kernel{{.*}} shared_loops
// CHECK-DAG: luminal.max_reduce %{{.*}} over [j.0]{{ }}
// CHECK-DAG: luminal.scan max %{{.*}} over [j.0]
// CHECK-DAG: luminal.previous
// CHECK-DAG: luminal.sum_reduce %{{.*}} repair({{.*}}) over [j.0]
// CHECK-DAG: luminal.sum_reduce %{{.*}} repair({{.*}}) over [j.0]
luminal.region @attention axes(i = 128, j = 1024, k = 32, l = 32) constants [] {
^bb0(%Q: tensor<128x32xf16>, %K: tensor<1024x32xf16>, %V: tensor<1024x32xf16>):
  %q = luminal.load %Q[i, k] : tensor<128x32xf16> -> !luminal.term<f16, i, k>
  %k = luminal.load %K[j, k] : tensor<1024x32xf16> -> !luminal.term<f16, j, k>
  %v = luminal.load %V[j, l] : tensor<1024x32xf16> -> !luminal.term<f16, j, l>
  %qk = luminal.mul %q, %k : (!luminal.term<f16, i, k>, !luminal.term<f16, j, k>) -> !luminal.term<f16, i, j, k>
  %s = luminal.sum_reduce %qk over [k] : !luminal.term<f16, i, j, k> -> !luminal.term<f16, i, j>
  %wide = luminal.cast %s : !luminal.term<f16, i, j> -> !luminal.term<f32, i, j>
  %top = luminal.max_reduce %wide over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %below = luminal.call sub(%wide, %top) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %e = luminal.call exp(%below) : !luminal.term<f32, i, j>
  %total = luminal.sum_reduce %e over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %p = luminal.call div(%e, %total) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %narrow = luminal.cast %p : !luminal.term<f32, i, j> -> !luminal.term<f16, i, j>
  %narrowv = luminal.mul %narrow, %v : (!luminal.term<f16, i, j>, !luminal.term<f16, j, l>) -> !luminal.term<f16, i, j, l>
  %o = luminal.sum_reduce %narrowv over [j] : !luminal.term<f16, i, j, l> -> !luminal.term<f16, i, l>
  %result = luminal.store %o to [i, l] : !luminal.term<f16, i, l> -> tensor<128x32xf16>
  luminal.yield %result : tensor<128x32xf16>
}

func.func @main(%Q: tensor<128x32xf16>, %K: tensor<1024x32xf16>, %V: tensor<1024x32xf16>) -> tensor<128x32xf16> {
  %0 = luminal.launch @attention(%Q, %K, %V) : (tensor<128x32xf16>, tensor<1024x32xf16>, tensor<1024x32xf16>) -> tensor<128x32xf16>
  return %0 : tensor<128x32xf16>
}
