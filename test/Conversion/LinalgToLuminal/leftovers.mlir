// RUN: luminal-opt --luminal-import %s | FileCheck %s
// RUN: luminal-opt %s | luminal-opt --luminal-import | FileCheck %s

// CHECK-LABEL: @loop
// CHECK-COUNT-2: luminal.sin
// CHECK-NEXT: return
func.func @loop(%x: tensor<3xf32>) -> tensor<3xf32> {
  %yes = arith.constant dense<true> : tensor<i1>
  %no = arith.constant dense<false> : tensor<i1>
  %0:3 = stablehlo.while(%now = %yes, %next = %yes, %v = %x) : tensor<i1>, tensor<i1>, tensor<3xf32>
  cond {
    stablehlo.return %now : tensor<i1>
  } do {
    %s = math.sin %v : tensor<3xf32>
    stablehlo.return %next, %no, %s : tensor<i1>, tensor<i1>, tensor<3xf32>
  }
  %1 = stablehlo.optimization_barrier %0#2 : tensor<3xf32>
  return %1 : tensor<3xf32>
}

// CHECK-LABEL: @add_at
// CHECK: %[[S:.*]] = luminal.scatter %arg2[%arg1]
// CHECK-NEXT: luminal.add %arg0, %[[S]]
func.func @add_at(%x: tensor<5xf32>, %at: tensor<3xi32>, %u: tensor<3xf32>) -> tensor<5xf32> {
  %y = "stablehlo.scatter"(%x, %at, %u) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = arith.addf %new, %old : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<5xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// CHECK-LABEL: @prefixes
// CHECK-COUNT-10: luminal.mul
// CHECK-NOT: luminal.mul
func.func @prefixes(%x: tensor<1000xf32>, %start: tensor<f32>) -> tensor<1000xf32> {
  %y:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<1000xf32>)
      outs(%x, %start : tensor<1000xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    tm_tensor.yield %c : f32
  } -> tensor<1000xf32>, tensor<f32>
  return %y#0 : tensor<1000xf32>
}

// CHECK-LABEL: @rounded_factors
// CHECK: luminal.cast {{.*}} tensor<2x3xbf16>
// CHECK: luminal.sum_reduce
func.func @rounded_factors(%a: tensor<2x3xf32>, %b: tensor<3x4xbf16>) -> tensor<2x4xf32> {
  %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT],
      algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
                   num_primitive_operations = 1, allow_imprecise_accumulation = false>
      : (tensor<2x3xf32>, tensor<3x4xbf16>) -> tensor<2x4xf32>
  return %c : tensor<2x4xf32>
}
