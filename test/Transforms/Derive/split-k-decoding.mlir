// With one query, the cores take chunks of the keys, each with its own maximum.

// RUN: %derive %s hoist-factor rebase-chunk split-reduction store-global parallelize
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS-COUNT-5: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.max_reduce %{{.*}} over [i.1, i.2
// CHECK: luminal.store %{{.*}} to [i floordiv [[CHUNK:[0-9]+]]] tile [i.0 cores]
// CHECK: luminal.load %{{.*}}[i floordiv [[CHUNK]]]
// CHECK: luminal.call exp
// CHECK: luminal.store %{{.*}} to [i floordiv [[CHUNK]], j] tile [i.0 cores
// CHECK: luminal.max_reduce %{{.*}} over [i.0]{{ }}
// CHECK: luminal.call exp({{.*}}) : !luminal.term<f32, i.0>
// CHECK: luminal.sum_reduce %{{.*}} over [i.0] tile [j.2 lanes]
// CHECK: luminal.call div
luminal.region @decode axes(i = 16384, j = 32, k = 32) constants [] {
^bb0(%Q: tensor<32xf32>, %K: tensor<16384x32xf32>, %V: tensor<16384x32xf32>):
  %q = luminal.load %Q[j] : tensor<32xf32> -> !luminal.term<f32, j>
  %k = luminal.load %K[i, j] : tensor<16384x32xf32> -> !luminal.term<f32, i, j>
  %v = luminal.load %V[i, k] : tensor<16384x32xf32> -> !luminal.term<f32, i, k>
  %qk = luminal.mul %q, %k : (!luminal.term<f32, j>, !luminal.term<f32, i, j>) -> !luminal.term<f32, i, j>
  %s = luminal.sum_reduce %qk over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %top = luminal.max_reduce %s over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %below = luminal.call sub(%s, %top) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %e = luminal.call exp(%below) : !luminal.term<f32, i>
  %total = luminal.sum_reduce %e over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %p = luminal.call div(%e, %total) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %pv = luminal.mul %p, %v : (!luminal.term<f32, i>, !luminal.term<f32, i, k>) -> !luminal.term<f32, i, k>
  %o = luminal.sum_reduce %pv over [i] : !luminal.term<f32, i, k> -> !luminal.term<f32, k>
  %result = luminal.store %o to [k] : !luminal.term<f32, k> -> tensor<32xf32>
  luminal.yield %result : tensor<32xf32>
}

func.func @main(%Q: tensor<32xf32>, %K: tensor<16384x32xf32>, %V: tensor<16384x32xf32>) -> tensor<32xf32> {
  %0 = luminal.launch @decode(%Q, %K, %V) : (tensor<32xf32>, tensor<16384x32xf32>, tensor<16384x32xf32>) -> tensor<32xf32>
  return %0 : tensor<32xf32>
}
