// RUN: luminal-opt --convert-linalg-to-luminal --split-input-file --mlir-print-local-scope %s | FileCheck %s

// The bound of one argument holds for another that an op needs equal.
// CHECK-LABEL: func.func @equal
// CHECK-SAME: (%{{.*}}: tensor<16x4xf32>, %{{.*}}: tensor<16x4xf32>, %{{.*}}: tensor<i32> {luminal.name = "arg0.0"})
// CHECK-SAME: -> (tensor<16x4xf32> {luminal.live = array<i64: 2, -1>})
// CHECK-NEXT: luminal.add
// CHECK-NEXT: return
func.func @equal(%x: tensor<?x4xf32>, %y: tensor<?x?xf32> {luminal.bound = 16}) -> tensor<?x4xf32> {
  %narrow = tensor.cast %y : tensor<?x?xf32> to tensor<?x4xf32>
  %sum = arith.addf %x, %narrow : tensor<?x4xf32>
  return %sum : tensor<?x4xf32>
}

// -----

// CHECK-LABEL: func.func @masked
// CHECK-SAME: (%[[X:.*]]: tensor<9xf32>, %{{.*}}: tensor<f32>, %{{.*}}: tensor<i32> {luminal.name = "arg0.0"}) -> tensor<f32>
// CHECK: %[[LIVE:.*]] = luminal.less_than
// CHECK: %[[TERMS:.*]] = luminal.call select(%[[LIVE]], %[[X]],
// CHECK: luminal.sum_reduce %[[TERMS]]
func.func @masked(%x: tensor<?xf32> {luminal.bound = 9}, %start: tensor<f32>) -> tensor<f32> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<?xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %sum : tensor<f32>
}

// -----

// A derived size is an argument, and one that nothing needs is not.
// CHECK-LABEL: func.func @derived
// CHECK-SAME: (%{{[^:]*}}: tensor<5x2x7xf32> {luminal.name = "x"}, %{{[^:]*}}: tensor<i32> {luminal.name = "2 * x.0"},
// CHECK-SAME: %{{[^:]*}}: tensor<i32> {luminal.name = "x.2"})
// CHECK-SAME: -> (tensor<10x7xf32> {luminal.live = array<i64: 1, 2>})
// CHECK-NEXT: luminal.view
// CHECK-NEXT: return
func.func @derived(%x: tensor<?x2x?xf32> {luminal.name = "x", luminal.bound = [5, 7]}) -> tensor<?x?xf32> {
  %y = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x2x?xf32> into tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// -----

// What holds for all sizes in range is decided.
// CHECK-LABEL: func.func @decided
// CHECK-SAME: (%[[X:.*]]: tensor<2x9xf32>, %{{.*}}: tensor<i32>
// CHECK-NEXT: return %[[X]]
func.func @decided(%x: tensor<2x?xf32> {luminal.bound = array<i64: -1, 9>}) -> tensor<2x?xf32> {
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %n = tensor.dim %x, %c1 : tensor<2x?xf32>
  %fits = arith.cmpi sle, %n, %c9 : index
  cf.assert %fits, "too long"
  %y = scf.if %fits -> tensor<2x?xf32> {
    scf.yield %x : tensor<2x?xf32>
  } else {
    %other = math.exp %x : tensor<2x?xf32>
    scf.yield %other : tensor<2x?xf32>
  }
  return %y : tensor<2x?xf32>
}
