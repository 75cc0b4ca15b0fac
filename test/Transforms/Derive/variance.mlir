// One pass that squares only distances from the running mean, so nothing cancels.

// RUN: %derive %s rebase-running share-loops inline
// RUN: %if full %{ luminal-runner %s --budget=0 --benchmark --check-candidates=50 %}

// KERNELS: luminal.kernel(
// KERNELS-NOT: luminal.kernel(
// CHECK: luminal.kernel{{.*}} shared_loops
// CHECK-DAG: luminal.stretch running over [j.0]
// CHECK-DAG: luminal.scan sum
// CHECK-DAG: %[[D:.*]] = luminal.call sub({{.*}} -> !luminal.term<f32, i, j>
// CHECK-DAG: luminal.mul %[[D]], %[[D]]
// CHECK-DAG: luminal.previous
luminal.region @variance axes(i = 4, j = 100000) constants [] {
^bb0(%X: tensor<4x100000xf32>):
  %x = luminal.load %X[i, j] : tensor<4x100000xf32> -> !luminal.term<f32, i, j>
  %n = luminal.constant 1.0e5 : f32
  %sum = luminal.sum_reduce %x over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %mean = luminal.call div(%sum, %n) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %d = luminal.call sub(%x, %mean) : (!luminal.term<f32, i, j>, !luminal.term<f32, i>) -> !luminal.term<f32, i, j>
  %square = luminal.mul %d, %d : !luminal.term<f32, i, j>
  %squares = luminal.sum_reduce %square over [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  %variance = luminal.call div(%squares, %n) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %result = luminal.store %variance to [i] : !luminal.term<f32, i> -> tensor<4xf32>
  luminal.yield %result : tensor<4xf32>
}

func.func @main(%X: tensor<4x100000xf32>) -> tensor<4xf32> {
  %0 = luminal.launch @variance(%X) : (tensor<4x100000xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
