// RUN: luminal-opt %s --luminal-import --luminal-partition='size=10 layouts' | FileCheck %s
// RUN: luminal-opt %s --luminal-import --luminal-partition=size=10 | FileCheck %s --check-prefix=PLAIN
// RUN: luminal-runner %s --budget=0 --no-cache --check-candidates=3 --benchmark

// The tensor between two products with weights has their depth innermost. The
// argument and the result keep their order.
// CHECK: luminal.launch {{.*}} -> tensor<5x7x32xf32>
// CHECK: luminal.launch {{.*}} -> tensor<24x5x7xf32>
// PLAIN: luminal.launch {{.*}} -> tensor<32x5x7xf32>
func.func @main(%x: tensor<16x5x7xf32>,
                %a: tensor<32x16xf32> {luminal.parameter = "a"},
                %b: tensor<24x32xf32> {luminal.parameter = "b"}) -> tensor<24x5x7xf32> {
  %0 = luminal.view %x affine_map<(o, c, i, j) -> (c, i, j)> : tensor<16x5x7xf32> -> tensor<32x16x5x7xf32>
  %1 = luminal.view %a affine_map<(o, c, i, j) -> (o, c)> : tensor<32x16xf32> -> tensor<32x16x5x7xf32>
  %2 = luminal.mul %0, %1 : tensor<32x16x5x7xf32>
  %3 = luminal.sum_reduce %2 dims [1] : tensor<32x16x5x7xf32> -> tensor<32x5x7xf32>
  %4 = luminal.view %3 affine_map<(o, c, i, j) -> (c, i, j)> : tensor<32x5x7xf32> -> tensor<24x32x5x7xf32>
  %5 = luminal.view %b affine_map<(o, c, i, j) -> (o, c)> : tensor<24x32xf32> -> tensor<24x32x5x7xf32>
  %6 = luminal.mul %4, %5 : tensor<24x32x5x7xf32>
  %7 = luminal.sum_reduce %6 dims [1] : tensor<24x32x5x7xf32> -> tensor<24x5x7xf32>
  return %7 : tensor<24x5x7xf32>
}
