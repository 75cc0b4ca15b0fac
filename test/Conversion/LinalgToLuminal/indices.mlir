// RUN: luminal-opt --convert-linalg-to-luminal --mlir-print-local-scope %s | FileCheck %s

// CHECK-LABEL: @affine_extract
// CHECK-NEXT: luminal.view %arg0 affine_map<(d0) -> (d0 * -2 + 7)> : tensor<8xf32> -> tensor<4xf32>
// CHECK-NEXT: return
func.func @affine_extract(%x: tensor<8xf32>) -> tensor<4xf32> {
  %c7 = arith.constant 7 : index
  %y = tensor.generate {
  ^bb0(%i: index):
    %twice = arith.addi %i, %i : index
    %j = arith.subi %c7, %twice : index
    %inside = arith.minsi %j, %c7 : index
    %e = tensor.extract %x[%inside] : tensor<8xf32>
    tensor.yield %e : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

// A gather clamps by itself, and its subscripts stay i32.
// CHECK-LABEL: @lookup
// CHECK-NEXT: luminal.gather %arg0[%arg1]
// CHECK-NEXT: return
func.func @lookup(%x: tensor<8xf32>, %at: tensor<3xi32>) -> tensor<3xf32> {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %y = tensor.generate {
  ^bb0(%i: index):
    %raw = tensor.extract %at[%i] : tensor<3xi32>
    %j = arith.index_cast %raw : i32 to index
    %ok = arith.cmpi sle, %j, %c7 : index
    cf.assert %ok, "out of range"
    %above = arith.maxsi %j, %c0 : index
    %inside = arith.minsi %above, %c7 : index
    %e = tensor.extract %x[%inside] : tensor<8xf32>
    tensor.yield %e : f32
  } : tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @concatenate
// CHECK-DAG: %[[A:.*]] = luminal.view %arg0 affine_map<(d0) -> (d0)>
// CHECK-DAG: %[[B:.*]] = luminal.view %arg1 affine_map<(d0) -> (d0 - 2)>
// CHECK-DAG: %[[I:.*]] = luminal.iota affine_map<(d0) -> (d0)> : tensor<5xi32>
// CHECK: %[[C:.*]] = luminal.less_than %[[I]]
// CHECK: luminal.call select(%[[C]], %[[A]], %[[B]])
func.func @concatenate(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<5xf32> {
  %y = tensor.concat dim(0) %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// CHECK-LABEL: @wide_positions
// CHECK: luminal.iota affine_map<(d0) -> (d0)> : tensor<3000000000xi64>
func.func @wide_positions() -> tensor<3000000000xf32> {
  %y = tensor.generate {
  ^bb0(%i: index):
    %n = arith.index_cast %i : index to i64
    %f = arith.sitofp %n : i64 to f32
    tensor.yield %f : f32
  } : tensor<3000000000xf32>
  return %y : tensor<3000000000xf32>
}

// CHECK-LABEL: @unsigned(%arg0: tensor<3xui8>) -> tensor<3xui8>
// CHECK-NEXT: %[[Q:.*]] = luminal.call quotient(%arg0, %arg0) : tensor<3xui8>
// CHECK-NEXT: return %[[Q]]
func.func @unsigned(%x: tensor<3xui8>) -> tensor<3xui8> {
  %bits = builtin.unrealized_conversion_cast %x : tensor<3xui8> to tensor<3xi8>
  %q = arith.divui %bits, %bits : tensor<3xi8>
  %y = builtin.unrealized_conversion_cast %q : tensor<3xi8> to tensor<3xui8>
  return %y : tensor<3xui8>
}
