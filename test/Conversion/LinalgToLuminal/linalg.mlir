// RUN: luminal-opt --convert-linalg-to-luminal --mlir-print-local-scope %s | FileCheck %s
// RUN: luminal-opt --convert-linalg-to-luminal --mlir-print-local-scope --mlir-print-debuginfo %s \
// RUN:   | FileCheck %s --check-prefix=LOC

// CHECK-LABEL: @product
// CHECK-NEXT: %[[A:.*]] = luminal.view %arg0 affine_map<(d0, d1, d2) -> (d0, d2)>
// CHECK-NEXT: %[[B:.*]] = luminal.view %arg1 affine_map<(d0, d1, d2) -> (d2, d1)>
// CHECK-NEXT: %[[P:.*]] = luminal.mul %[[A]], %[[B]] : tensor<2x4x3xf32>
// CHECK-NEXT: %[[S:.*]] = luminal.sum_reduce %[[P]] dims [2]
// CHECK-NEXT: return %[[S]]
// LOC: @product(%arg0: tensor<2x3xf32> {user.note} loc("left")
// LOC: luminal.sum_reduce {{.*}} loc("linalg.matmul"("model.py":7:1))
func.func @product(%a: tensor<2x3xf32> {user.note} loc("left"), %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x4xf32>
  %c = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>)
      outs(%zero : tensor<2x4xf32>) -> tensor<2x4xf32> loc("model.py":7:1)
  return %c : tensor<2x4xf32>
}

// Operands widen before they are broadcast, and the initial value is added last.
// CHECK-LABEL: @widening
// CHECK-DAG: luminal.cast %arg0 : tensor<2x3xi8> -> tensor<2x3xi32>
// CHECK-DAG: luminal.cast %arg1 : tensor<3x4xi8> -> tensor<3x4xi32>
// CHECK: %[[S:.*]] = luminal.sum_reduce
// CHECK-NEXT: luminal.add %[[S]], %arg2
func.func @widening(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %bias: tensor<2x4xi32>) -> tensor<2x4xi32> {
  %c = linalg.matmul ins(%a, %b : tensor<2x3xi8>, tensor<3x4xi8>) outs(%bias : tensor<2x4xi32>) -> tensor<2x4xi32>
  return %c : tensor<2x4xi32>
}

// CHECK-LABEL: @padded_window
// CHECK-NEXT: %[[P:.*]] = luminal.view %arg0 affine_map<(d0) -> (d0 - 1)> fill(-9.000000e+00 : f32)
// CHECK-NEXT: luminal.view %[[P]] affine_map<(d0, d1) -> (d0 + d1)> : tensor<10xf32> -> tensor<8x3xf32>
func.func @padded_window(%x: tensor<8xf32>, %w: tensor<3xf32>) -> tensor<8xf32> {
  %fill = arith.constant -9.0 : f32
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %padded = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %fill : f32
  } : tensor<8xf32> to tensor<10xf32>
  %y = linalg.conv_1d ins(%padded, %w : tensor<10xf32>, tensor<3xf32>) outs(%zero : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @before_broadcast
// CHECK-NEXT: %[[E:.*]] = luminal.call exp(%arg1) : tensor<4xf32>
// CHECK-NEXT: %[[V:.*]] = luminal.view %[[E]]
// CHECK-NEXT: luminal.call div(%arg0, %[[V]]) : tensor<4x5xf32>
func.func @before_broadcast(%x: tensor<4x5xf32>, %row: tensor<4xf32>) -> tensor<4x5xf32> {
  %wide = linalg.broadcast ins(%row : tensor<4xf32>) outs(%x : tensor<4x5xf32>) dimensions = [1]
  %e = math.exp %wide : tensor<4x5xf32>
  %y = arith.divf %x, %e : tensor<4x5xf32>
  return %y : tensor<4x5xf32>
}

// CHECK-LABEL: @minimum
// CHECK: %[[N:.*]] = luminal.call not(%arg0)
// CHECK: %[[M:.*]] = luminal.max_reduce %[[N]] dims [0]
// CHECK: %[[R:.*]] = luminal.call not(%[[M]])
// CHECK-NEXT: return %[[R]]
func.func @minimum(%x: tensor<5000xi8>) -> tensor<i8> {
  %top = arith.constant dense<127> : tensor<i8>
  %y = linalg.reduce { arith.minsi } ins(%x : tensor<5000xi8>) outs(%top : tensor<i8>) dimensions = [0]
  return %y : tensor<i8>
}

// The maximum and the search for it read one stored copy.
// CHECK-LABEL: @position_of_maximum
// CHECK: %[[X:.*]] = luminal.contiguous
// CHECK: luminal.max_reduce %[[X]]
// CHECK: luminal.call equal(%[[X]],
func.func @position_of_maximum(%x: tensor<5000xi32>) -> tensor<i32> {
  %lowest = arith.constant dense<-2147483648> : tensor<i32>
  %first = arith.constant dense<0> : tensor<i32>
  %squares = arith.muli %x, %x : tensor<5000xi32>
  %y:2 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}
      ins(%squares : tensor<5000xi32>) outs(%lowest, %first : tensor<i32>, tensor<i32>) {
  ^bb0(%new: i32, %best: i32, %at: i32):
    %i = linalg.index 0 : index
    %here = arith.index_cast %i : index to i32
    %keeps = arith.cmpi sge, %best, %new : i32
    %key = arith.select %keeps, %best, %new : i32
    %tag = arith.select %keeps, %at, %here : i32
    linalg.yield %key, %tag : i32, i32
  } -> (tensor<i32>, tensor<i32>)
  return %y#1 : tensor<i32>
}

// CHECK-LABEL: @sum_of_nothing
// CHECK-NEXT: return %arg1
func.func @sum_of_nothing(%x: tensor<3x0xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<3x0xf32>) outs(%start : tensor<3xf32>) dimensions = [1]
  return %y : tensor<3xf32>
}
