// RUN: luminal-opt --luminal-import --split-input-file %s | FileCheck %s --implicit-check-not=private

// CHECK-LABEL: @weights
// CHECK-SAME: %arg1: tensor<2xf32> {luminal.parameter = "absent"}
// CHECK-SAME: %arg2: tensor<2xf32> {luminal.parameter = "layer.bias"}) ->
// CHECK-DAG: luminal.constant dense_resource<present>
// CHECK-DAG: luminal.constant dense<[1.000000e+00, 2.000000e+00]>
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
ml_program.global private @layer.bias(#ml_program.extern<tensor<2xf32>>) : tensor<2xf32>
ml_program.global private @scale(dense<[1.0, 2.0]> : tensor<2xf32>) : tensor<2xf32>
func.func @weights(%x: tensor<2xf32>) -> tensor<2xf32> {
  %present = arith.constant dense_resource<present> : tensor<2xf32>
  %absent = arith.constant dense_resource<absent> : tensor<2xf32>
  %again = arith.constant dense_resource<absent> : tensor<2xf32>
  %bias = ml_program.global_load_const @layer.bias : tensor<2xf32>
  %scale = ml_program.global_load @scale : tensor<2xf32>
  %0 = math.fma %x, %present, %absent : tensor<2xf32>
  %1 = math.fma %0, %again, %bias : tensor<2xf32>
  %2 = arith.mulf %1, %scale : tensor<2xf32>
  return %2 : tensor<2xf32>
}
{-# dialect_resources: { builtin: { present: "0x040000000000803F00000040" } } #-}

// -----

// Scalars become tensors, and luminal ops may stand among others.
// CHECK-LABEL: @mixed(%arg0: tensor<f32>) -> tensor<f32>
// CHECK-NEXT: %[[S:.*]] = luminal.sin %arg0
// CHECK-NEXT: %[[C:.*]] = luminal.call cos(%[[S]])
// CHECK-NEXT: return %[[C]]
func.func private @sine(%x: tensor<f32>) -> tensor<f32> {
  %y = luminal.sin %x : tensor<f32>
  return %y : tensor<f32>
}
func.func @mixed(%x: f32) -> f32 {
  %0 = tensor.from_elements %x : tensor<f32>
  %1 = call @sine(%0) : (tensor<f32>) -> tensor<f32>
  %2 = tensor.extract %1[] : tensor<f32>
  %3 = math.cos %2 : f32
  return %3 : f32
}

// -----

// CHECK-LABEL: @tosa
// CHECK-NEXT: luminal.max_reduce %arg0 dims [1]
func.func @tosa(%x: tensor<2x3xi32>) -> tensor<2x1xi32> {
  %y = tosa.reduce_max %x {axis = 1 : i32} : (tensor<2x3xi32>) -> tensor<2x1xi32>
  return %y : tensor<2x1xi32>
}
