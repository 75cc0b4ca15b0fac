// The logits are never stored: the label's own is one more dot product.

// RUN: %derive %s push-view rebase-running split-reduction share-loops inline
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.kernel{{.*}} shared_loops
// CHECK-DAG: luminal.max_reduce %{{.*}} over [j.0]{{ }}
// CHECK-DAG: luminal.scan max %{{.*}} over [j.0]
// CHECK-DAG: luminal.previous
// CHECK-DAG: luminal.sum_reduce %{{.*}} repair({{.*}}) over [j.0]
luminal.region @cross_entropy axes(i = 128, j = 4096, k = 32) constants [] {
^bb0(%X: tensor<128x32xf32>, %W: tensor<4096x32xf32>, %labels: tensor<128xi32>):
  %x = luminal.load %X[i, k] : tensor<128x32xf32> -> !luminal.term<f32, i, k>
  %w = luminal.load %W[j, k] : tensor<4096x32xf32> -> !luminal.term<f32, j, k>
  %label = luminal.load %labels[i] : tensor<128xi32> -> !luminal.term<i32, i>
  %xw = luminal.mul %x, %w : (!luminal.term<f32, i, k>, !luminal.term<f32, j, k>) -> !luminal.term<f32, i, j, k>
  %logits = luminal.sum_reduce %xw over [k] : !luminal.term<f32, i, j, k> -> !luminal.term<f32, i, j>
  %top = luminal.max_reduce %logits over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %below = luminal.call sub(%logits, %top) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %e = luminal.call exp(%below) : !luminal.term<f32, i, j>
  %total = luminal.sum_reduce %e over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %log = luminal.call log(%total) : !luminal.term<f32, i>
  %sum = luminal.add %log, %top : !luminal.term<f32, i>
  %first = luminal.constant 0 : i32
  %last = luminal.constant 4095 : i32
  %capped = luminal.call min(%label, %last) : (!luminal.term<i32, i>, !luminal.term<i32>) -> !luminal.term<i32, i>
  %class = luminal.call max(%capped, %first) : (!luminal.term<i32, i>, !luminal.term<i32>) -> !luminal.term<i32, i>
  %right = luminal.reindex %logits [j] as [s0](%class : !luminal.term<i32, i>) : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %loss = luminal.call sub(%sum, %right) : !luminal.term<f32, i>
  %result = luminal.store %loss to [i] : !luminal.term<f32, i> -> tensor<128xf32>
  luminal.yield %result : tensor<128xf32>
}

func.func @main(%X: tensor<128x32xf32>, %W: tensor<4096x32xf32>, %labels: tensor<128xi32>) -> tensor<128xf32> {
  %0 = luminal.launch @cross_entropy(%X, %W, %labels) : (tensor<128x32xf32>, tensor<4096x32xf32>, tensor<128xi32>) -> tensor<128xf32>
  return %0 : tensor<128xf32>
}
