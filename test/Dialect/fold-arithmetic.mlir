// RUN: luminal-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @constants_round_after_each_op
// CHECK: constant dense<[0.000000e+00, 2.000000e+00]> : tensor<2xbf16>
func.func @constants_round_after_each_op() -> tensor<2xbf16> {
  %large = luminal.constant dense<256.0> : tensor<2xbf16>
  %small = luminal.constant dense<[1.0, 1.5]> : tensor<2xbf16>
  %sum = luminal.add %large, %small : tensor<2xbf16>
  %back = luminal.call sub(%sum, %large) : tensor<2xbf16>
  return %back : tensor<2xbf16>
}

// CHECK-LABEL: @large_splats
// CHECK: constant dense<-1> : tensor<1000000000xi32>
func.func @large_splats() -> tensor<1000000000xi32> {
  %seven = luminal.constant dense<7> : tensor<1000000000xi32>
  %zero = luminal.constant dense<0> : tensor<1000000000xi32>
  %0 = luminal.call quotient(%seven, %zero) : tensor<1000000000xi32>
  return %0 : tensor<1000000000xi32>
}

// A device's polynomial may differ in the last bit.
// CHECK-LABEL: @transcendental
// CHECK: luminal.call tanh
func.func @transcendental() -> tensor<f32> {
  %x = luminal.constant dense<0.3> : tensor<f32>
  %0 = luminal.call tanh(%x) : tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @exact_identities
// CHECK-NEXT: return %arg0
func.func @exact_identities(%x: tensor<2xf32>) -> tensor<2xf32> {
  %one = luminal.constant dense<1.0> : tensor<2xf32>
  %zero = luminal.constant dense<0.0> : tensor<2xf32>
  %minus_zero = luminal.constant dense<-0.0> : tensor<2xf32>
  %lowest = luminal.constant dense<0xFF800000> : tensor<2xf32>
  %true = luminal.constant dense<true> : tensor<2xi1>
  %0 = luminal.mul %one, %x : tensor<2xf32>
  %1 = luminal.add %0, %minus_zero : tensor<2xf32>
  %2 = luminal.call sub(%1, %zero) : tensor<2xf32>
  %3 = luminal.call div(%2, %one) : tensor<2xf32>
  %4 = luminal.call max(%lowest, %3) : tensor<2xf32>
  %5 = luminal.mul %true, %4 : (tensor<2xi1>, tensor<2xf32>) -> tensor<2xf32>
  %6 = luminal.call select(%true, %5, %one) : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %7 = luminal.call neg(%6) : tensor<2xf32>
  %8 = luminal.call neg(%7) : tensor<2xf32>
  %9 = luminal.sum_reduce %8 dims [] : tensor<2xf32> -> tensor<2xf32>
  return %9 : tensor<2xf32>
}

// -0 + 0 is 0, and inf * 0 is NaN.
// CHECK-LABEL: @inexact_identities
// CHECK: luminal.add
// CHECK: luminal.mul
func.func @inexact_identities(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %zero = luminal.constant dense<0.0> : tensor<2xf32>
  %0 = luminal.add %x, %zero : tensor<2xf32>
  %1 = luminal.mul %x, %zero : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @strong_zero
// CHECK-NEXT: %[[ZERO:.*]] = luminal.constant dense<0.000000e+00>
// CHECK-NEXT: return %[[ZERO]]
func.func @strong_zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %false = luminal.constant dense<false> : tensor<2xi1>
  %0 = luminal.mul %false, %x : (tensor<2xi1>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @casts
// CHECK-NEXT: %[[NARROW:.*]] = luminal.cast %arg0
// CHECK-NEXT: %[[ROUNDED:.*]] = luminal.cast %[[NARROW]]
// CHECK-NEXT: return %arg0, %[[ROUNDED]]
func.func @casts(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %wide = luminal.cast %x : tensor<2xf32> -> tensor<2xf64>
  %same = luminal.cast %wide : tensor<2xf64> -> tensor<2xf32>
  %narrow = luminal.cast %x : tensor<2xf32> -> tensor<2xbf16>
  %rounded = luminal.cast %narrow : tensor<2xbf16> -> tensor<2xf32>
  return %same, %rounded : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @nothing
// CHECK-DAG: %[[SUM:.*]] = luminal.constant dense<0> : tensor<3xi8>
// CHECK-DAG: %[[MAX:.*]] = luminal.constant dense<-128> : tensor<3xi8>
// CHECK-DAG: %[[EMPTY:.*]] = luminal.constant dense<> : tensor<3x0xi8>
// CHECK: return %[[SUM]], %[[MAX]], %[[EMPTY]]
func.func @nothing(%x: tensor<3x0xi8>) -> (tensor<3xi8>, tensor<3xi8>, tensor<3x0xi8>) {
  %0 = luminal.sum_reduce %x dims [1] : tensor<3x0xi8> -> tensor<3xi8>
  %1 = luminal.max_reduce %x dims [1] : tensor<3x0xi8> -> tensor<3xi8>
  %2 = luminal.add %x, %x : tensor<3x0xi8>
  return %0, %1, %2 : tensor<3xi8>, tensor<3xi8>, tensor<3x0xi8>
}

// CHECK-LABEL: @terms_stay
// CHECK: luminal.mul
// CHECK: luminal.cast
// CHECK-COUNT-2: luminal.contiguous
func.func @terms_stay(%x: !luminal.term<f32, i>) -> !luminal.term<f32, i> {
  %one = luminal.constant 1.0 : f32
  %0 = luminal.mul %x, %one : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %1 = luminal.cast %0 : !luminal.term<f32, i> -> !luminal.term<f32, i>
  %2 = luminal.contiguous %1 in global : !luminal.term<f32, i>
  %3 = luminal.contiguous %2 in cache : !luminal.term<f32, i>
  return %3 : !luminal.term<f32, i>
}

// CHECK-LABEL: @constant_e_nodes_stay
// CHECK-NEXT: luminal.egraph
// CHECK-NEXT: luminal.constant
func.func @constant_e_nodes_stay() -> !luminal.term<f32> {
  %root = luminal.egraph saturated counts {} -> (!luminal.term<f32>) {
    %one = luminal.constant 1.0 : f32
    %class = luminal.eclass %one : !luminal.term<f32>
    luminal.yield %class : !luminal.term<f32>
  }
  return %root : !luminal.term<f32>
}
