// RUN: luminal-opt %s --split-input-file --verify-diagnostics --luminal-expand-calls \
// RUN:   | FileCheck %s --implicit-check-not=luminal.call --implicit-check-not=f64

// CHECK-LABEL: @tensors
// CHECK-NEXT: %[[LOG2E:.*]] = luminal.constant dense<1.44269502> : tensor<8xf32>
// CHECK-NEXT: %[[SCALED:.*]] = luminal.mul %arg0, %[[LOG2E]]
// CHECK-NEXT: %[[POWER:.*]] = luminal.exp2 %[[SCALED]]
// CHECK-NEXT: return %[[POWER]]
func.func @tensors(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = luminal.call exp(%x) : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @terms
// CHECK-NEXT: %[[MINUS:.*]] = luminal.constant -1 : i32
// CHECK-NEXT: %[[NEGATED:.*]] = luminal.mul %arg1, %[[MINUS]] {{.*}} -> !luminal.term<i32, j>
// CHECK-NEXT: luminal.add %arg0, %[[NEGATED]] {{.*}} -> !luminal.term<i32, i, j>
func.func @terms(%x: !luminal.term<i32, i>, %y: !luminal.term<i32, j>) -> !luminal.term<i32, i, j> {
  %0 = luminal.call sub(%x, %y) : (!luminal.term<i32, i>, !luminal.term<i32, j>) -> !luminal.term<i32, i, j>
  return %0 : !luminal.term<i32, i, j>
}

// CHECK-LABEL: @narrow_floats_round_once
// CHECK-NEXT: luminal.cast %arg0 : tensor<8xbf16> -> tensor<8xf32>
// CHECK: %[[ROUNDED:.*]] = luminal.cast %{{.*}} : tensor<8xf32> -> tensor<8xbf16>
// CHECK-NEXT: return %[[ROUNDED]]
func.func @narrow_floats_round_once(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %0 = luminal.call atan2(%x, %x) : tensor<8xbf16>
  return %0 : tensor<8xbf16>
}

// -----

func.func @e_graph() -> !luminal.term<f32> {
  %root = luminal.egraph saturated counts {} -> (!luminal.term<f32>) {
    %one = luminal.constant 1.0 : f32
    %x = luminal.eclass %one : !luminal.term<f32>
    // expected-error @+1 {{cannot be expanded in an e-graph}}
    %call = luminal.call exp(%x) : !luminal.term<f32>
    %y = luminal.eclass %call : !luminal.term<f32>
    luminal.yield %y : !luminal.term<f32>
  }
  return %root : !luminal.term<f32>
}
