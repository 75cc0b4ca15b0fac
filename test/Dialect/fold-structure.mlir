// RUN: luminal-opt %s --canonicalize --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @reshape_and_back
// CHECK-NEXT: return %arg0
func.func @reshape_and_back(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = luminal.view %x affine_map<(i) -> (i floordiv 3, i mod 3)> : tensor<2x3xf32> -> tensor<6xf32>
  %1 = luminal.view %0 affine_map<(i, j) -> (3 * i + j)> : tensor<6xf32> -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// The ends of the slice lie inside %x, so they become conditions.
// CHECK-LABEL: @pad_of_slice
// CHECK-NEXT: luminal.view %arg0 affine_map<(d0) -> (d0 + 2)> valid affine_set<(d0) : (d0 - 1 >= 0, -d0 + 4 >= 0)> fill(-9.0
// CHECK-NEXT: return
func.func @pad_of_slice(%x: tensor<10xf32>) -> tensor<6xf32> {
  %0 = luminal.view %x affine_map<(i) -> (i + 3)> : tensor<10xf32> -> tensor<4xf32>
  %1 = luminal.view %0 affine_map<(i) -> (i - 1)> fill(-9.0 : f32) : tensor<4xf32> -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK-LABEL: @pad_of_transpose
// CHECK-NEXT: luminal.view %arg0 affine_map<(d0, d1) -> (d1, d0 - 1)> :
func.func @pad_of_transpose(%x: tensor<2x3xf32>) -> tensor<5x2xf32> {
  %0 = luminal.view %x affine_map<(i, j) -> (j, i)> : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = luminal.view %0 affine_map<(i, j) -> (i - 1, j)> : tensor<3x2xf32> -> tensor<5x2xf32>
  return %1 : tensor<5x2xf32>
}

// CHECK-LABEL: @window_of_pad
// CHECK-COUNT-2: luminal.view
func.func @window_of_pad(%x: tensor<4xf32>) -> tensor<4x3xf32> {
  %0 = luminal.view %x affine_map<(i) -> (i - 1)> : tensor<4xf32> -> tensor<6xf32>
  %1 = luminal.view %0 affine_map<(i, j) -> (i + j)> : tensor<6xf32> -> tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}

// CHECK-LABEL: @proven_by_ranges
// CHECK-NEXT: luminal.view %arg0 affine_map<(d0) -> (d0)> :
func.func @proven_by_ranges(%x: tensor<9xf32>) -> tensor<4xf32> {
  %0 = luminal.view %x affine_map<(i) -> (i mod 5)> valid affine_set<(i) : (i >= 0)> fill(1.0 : f32)
      : tensor<9xf32> -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @views_of_constants
// CHECK-DAG: constant dense<2> : tensor<1000xi32>
// CHECK-DAG: constant dense<[7, 2, 7]> : tensor<3xi32>
// CHECK: luminal.view {{.*}} fill(7 : i32) : tensor<1xi32> -> tensor<1000xi32>
func.func @views_of_constants() -> (tensor<1000xi32>, tensor<3xi32>, tensor<1000xi32>) {
  %two = luminal.constant dense<2> : tensor<1xi32>
  %0 = luminal.view %two affine_map<(i) -> (0)> : tensor<1xi32> -> tensor<1000xi32>
  %1 = luminal.view %two affine_map<(i) -> (i - 1)> fill(7 : i32) : tensor<1xi32> -> tensor<3xi32>
  %2 = luminal.view %two affine_map<(i) -> (i - 1)> fill(7 : i32) : tensor<1xi32> -> tensor<1000xi32>
  return %0, %1, %2 : tensor<1000xi32>, tensor<3xi32>, tensor<1000xi32>
}

// CHECK-LABEL: @index_arithmetic
// CHECK-NEXT: luminal.iota affine_map<(d0, d1) -> (d0 * 3 + d1)> : tensor<2x3xi64>
// CHECK-NEXT: return
func.func @index_arithmetic() -> tensor<2x3xi64> {
  %i = luminal.iota affine_map<(i) -> (i)> : tensor<2xi32>
  %rows = luminal.view %i affine_map<(i, j) -> (i)> : tensor<2xi32> -> tensor<2x3xi32>
  %columns = luminal.iota affine_map<(i, j) -> (j)> : tensor<2x3xi32>
  %three = luminal.constant dense<3> : tensor<2x3xi32>
  %0 = luminal.mul %rows, %three : tensor<2x3xi32>
  %1 = luminal.add %0, %columns : tensor<2x3xi32>
  %2 = luminal.cast %1 : tensor<2x3xi32> -> tensor<2x3xi64>
  return %2 : tensor<2x3xi64>
}

// CHECK-LABEL: @index_that_wraps
// CHECK: luminal.add
func.func @index_that_wraps() -> tensor<100xi8> {
  %i = luminal.iota affine_map<(i) -> (i)> : tensor<100xi8>
  %0 = luminal.add %i, %i : tensor<100xi8>
  return %0 : tensor<100xi8>
}

// Frontends wrap negative indices and clamp them.
// CHECK-LABEL: @gather_at_known_positions
// CHECK-NEXT: luminal.view %arg0 affine_map<(d0) -> (2, -d0 + 3)>
// CHECK-NEXT: return
func.func @gather_at_known_positions(%x: tensor<3x4xf32>) -> tensor<4xf32> {
  %zero = luminal.constant dense<0> : tensor<4xi32>
  %four = luminal.constant dense<4> : tensor<4xi32>
  %i = luminal.iota affine_map<(i) -> (3 - i)> : tensor<4xi32>
  %negative = luminal.less_than %i, %zero : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi1>
  %from_end = luminal.add %i, %four : tensor<4xi32>
  %wrapped = luminal.call select(%negative, %from_end, %i)
      : (tensor<4xi1>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %clamped = luminal.call max(%wrapped, %zero) : tensor<4xi32>
  %0 = luminal.gather %x[%four, %clamped] : (tensor<3x4xf32>, tensor<4xi32>, tensor<4xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @gather_that_clamps
// CHECK: luminal.gather
func.func @gather_that_clamps(%x: tensor<3xf32>) -> tensor<4xf32> {
  %i = luminal.iota affine_map<(i) -> (i)> : tensor<4xi32>
  %0 = luminal.gather %x[%i] : (tensor<3xf32>, tensor<4xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scatter_of_nothing
// CHECK-NEXT: constant dense<0.000000e+00> : tensor<4xf32>
func.func @scatter_of_nothing(%x: tensor<0xf32>, %i: tensor<0xi32>) -> tensor<4xf32> {
  %0 = luminal.scatter %x[%i] : (tensor<0xf32>, tensor<0xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// The product of the divisors does not fit in 64 bits.
// CHECK-LABEL: @nested_divisors
// CHECK: luminal.iota
func.func @nested_divisors() -> tensor<4xi64> {
  %0 = luminal.iota affine_map<(i) -> (((i - 2) floordiv 1099511627776) floordiv 1099511627776)> : tensor<4xi64>
  return %0 : tensor<4xi64>
}
