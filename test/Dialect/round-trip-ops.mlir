// RUN: luminal-opt %s | luminal-opt | FileCheck %s
// RUN: luminal-opt %s --mlir-print-op-generic | luminal-opt | FileCheck %s
// RUN: luminal-opt %s --emit-bytecode | luminal-opt | FileCheck %s

// CHECK-LABEL: @tensors
func.func @tensors(%x: tensor<4xf32>) {
  // CHECK: luminal.constant dense<[true, false, true, true]> : tensor<4xi1>
  %mask = luminal.constant dense<[true, false, true, true]> : tensor<4xi1>
  // CHECK: luminal.iota #{{.*}} : tensor<4xui8>
  %i = luminal.iota affine_map<(i) -> (3 - i)> : tensor<4xui8>
  // CHECK: luminal.view %arg0 affine_map<(d0) -> (d0 floordiv 2)> valid #{{.*}} fill(0xFF800000 : f32) : tensor<4xf32> -> tensor<7xf32>
  %0 = luminal.view %x affine_map<(i) -> (i floordiv 2)> valid affine_set<(i) : (i mod 2 == 0)>
      fill(0xFF800000 : f32) : tensor<4xf32> -> tensor<7xf32>
  // CHECK: luminal.gather %arg0[%{{.*}}] : (tensor<4xf32>, tensor<4xui8>) -> tensor<4xf32>
  %1 = luminal.gather %x[%i] : (tensor<4xf32>, tensor<4xui8>) -> tensor<4xf32>
  // CHECK: luminal.scatter %arg0[] : (tensor<4xf32>) -> tensor<f32>
  %2 = luminal.scatter %x[] : (tensor<4xf32>) -> tensor<f32>
  // CHECK: luminal.cast %arg0 : tensor<4xf32> -> tensor<4xbf16>
  %3 = luminal.cast %x : tensor<4xf32> -> tensor<4xbf16>
  // CHECK: luminal.exp2 %arg0 : tensor<4xf32>
  %4 = luminal.exp2 %x : tensor<4xf32>
  // CHECK: luminal.mul %{{.*}}, %arg0 : (tensor<4xi1>, tensor<4xf32>) -> tensor<4xf32>
  %5 = luminal.mul %mask, %x : (tensor<4xi1>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: luminal.call copy_sign(%arg0, %arg0) : tensor<4xf32>
  %6 = luminal.call copy_sign(%x, %x) : tensor<4xf32>
  // CHECK: luminal.max_reduce %arg0 dims [0] : tensor<4xf32> -> tensor<f32>
  %7 = luminal.max_reduce %x dims [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: luminal.contiguous %arg0 : tensor<4xf32>
  %8 = luminal.contiguous %x : tensor<4xf32>
  return
}

// CHECK-LABEL: @terms
func.func @terms(%x: !luminal.term<f32, i, j>) {
  // CHECK: luminal.constant 5.000000e-01 : f32
  %half = luminal.constant 0.5 : f32
  // CHECK: luminal.sum_reduce %arg0 over [j.1, j.2] tile [i.2 lanes] in register : !luminal.term<f32, i, j> -> !luminal.term<f32, i, j.0>
  %0 = luminal.sum_reduce %x over [j.1, j.2] tile [i.2 lanes] in register
      : !luminal.term<f32, i, j> -> !luminal.term<f32, i, j.0>
  // The operand need not vary along the digits that are reduced.
  // CHECK: luminal.sum_reduce %{{.*}} over [k] through : !luminal.term<f32> -> !luminal.term<f32>
  %1 = luminal.sum_reduce %half over [k] through : !luminal.term<f32> -> !luminal.term<f32>
  // CHECK: luminal.contiguous %arg0 tile [j, i.2] in cache : !luminal.term<f32, i, j>
  %2 = luminal.contiguous %x tile [j, i.2] in cache : !luminal.term<f32, i, j>
  return
}
