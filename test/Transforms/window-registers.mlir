// RUN: luminal-opt %s --convert-linalg-to-luminal --canonicalize --luminal-partition --luminal-saturate \
// RUN:   --luminal-extract='target=cpu:x86-64-v3 threads=2' | FileCheck %s

// Twelve accumulators leave no registers for what the steps of an unrolled window share.
// CHECK-NOT: sum_reduce {{.*}} over [{{[^]]*}}unrolled]
// CHECK: sum_reduce {{.*}} tile [{{.}}.2 unrolled, {{.}}.2 lanes] in register
func.func @main(%x: tensor<4x64x58x58xf32>, %w: tensor<64x64x3x3xf32>) -> tensor<4x64x56x56xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x64x56x56xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<4x64x58x58xf32>, tensor<64x64x3x3xf32>)
                                outs(%zeros : tensor<4x64x56x56xf32>) -> tensor<4x64x56x56xf32>
  return %y : tensor<4x64x56x56xf32>
}
