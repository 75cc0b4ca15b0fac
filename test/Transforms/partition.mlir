// RUN: luminal-opt %s --split-input-file --luminal-partition --verify-diagnostics | FileCheck %s
// Partitioning again changes nothing.
// RUN: luminal-opt %s --split-input-file --luminal-partition --luminal-partition --verify-diagnostics | FileCheck %s

// Broadcasts and permutations leave no op behind.
// CHECK-LABEL: luminal.region @region0 axes(i = 4, j = 6, k = 5) constants [1]
// CHECK-NEXT: ^bb0(%[[A:.*]]: tensor<4x5xf32>, %[[B:.*]]: tensor<6x5xf32>)
// CHECK-NEXT: luminal.load %[[A]][i, k]
// CHECK-NEXT: luminal.load %[[B]][j, k]
// CHECK-NEXT: luminal.mul
// CHECK-NEXT: luminal.sum_reduce %{{.*}} over [k]
// CHECK-NEXT: luminal.store %{{.*}} to [i, j]
// CHECK: func.func @product
// CHECK-NEXT: luminal.launch @region0(%arg0, %arg1)
func.func @product(%a: tensor<4x5xf32>, %b: tensor<6x5xf32> {luminal.parameter = "b"}) -> tensor<4x6xf32> {
  %0 = luminal.view %a affine_map<(i, j, k) -> (i, k)> : tensor<4x5xf32> -> tensor<4x6x5xf32>
  %1 = luminal.view %b affine_map<(i, j, k) -> (j, k)> : tensor<6x5xf32> -> tensor<4x6x5xf32>
  %2 = luminal.mul %0, %1 : tensor<4x6x5xf32>
  %3 = luminal.sum_reduce %2 dims [2] : tensor<4x6x5xf32> -> tensor<4x6xf32>
  return %3 : tensor<4x6xf32>
}

// -----

// A reshape factors an axis, and needs no division.
// CHECK-LABEL: axes(i = 4, j = 6)
// CHECK: luminal.load %arg0[i * 6 + j]
// CHECK-NOT: luminal.reindex
// CHECK: luminal.max_reduce %{{.*}} over [j]
func.func @heads(%x: tensor<24xf32>) -> tensor<4xf32> {
  %0 = luminal.sin %x : tensor<24xf32>
  %1 = luminal.view %0 affine_map<(h, e) -> (h * 6 + e)> : tensor<24xf32> -> tensor<4x6xf32>
  %2 = luminal.max_reduce %1 dims [1] : tensor<4x6xf32> -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// One value under two names goes through a view.
// CHECK-LABEL: axes(i = 7, j = 7)
// CHECK: %[[Y:.*]] = luminal.sin
// CHECK: %[[T:.*]] = luminal.reindex %[[Y]] [i, j] as [j, i]
// CHECK: luminal.add %[[Y]], %[[T]]
func.func @symmetric(%x: tensor<7x7xf32>) -> tensor<7x7xf32> {
  %0 = luminal.sin %x : tensor<7x7xf32>
  %1 = luminal.view %0 affine_map<(i, j) -> (j, i)> : tensor<7x7xf32> -> tensor<7x7xf32>
  %2 = luminal.add %0, %1 : tensor<7x7xf32>
  return %2 : tensor<7x7xf32>
}

// -----

// Padding is a select on tests of the position.
// CHECK-LABEL: axes(i = 6)
// CHECK: %[[X:.*]] = luminal.load %arg0[i - 1]
// CHECK-COUNT-2: luminal.less_than
// CHECK: %[[FILL:.*]] = luminal.constant -9.0
// CHECK: luminal.call select(%{{.*}}, %[[X]], %[[FILL]])
func.func @padded(%x: tensor<4xf32>) -> tensor<6xf32> {
  %0 = luminal.view %x affine_map<(i) -> (i - 1)> fill(-9.0 : f32) : tensor<4xf32> -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// -----

// A narrow product is widened before it is summed.
// CHECK-LABEL: axes(i = 9)
// CHECK: luminal.mul %{{.*}} : !luminal.term<f32, i>
// CHECK: luminal.cast %{{.*}} : !luminal.term<f32> -> !luminal.term<bf16>
func.func @narrow(%x: tensor<9xbf16>) -> tensor<bf16> {
  %0 = luminal.mul %x, %x : tensor<9xbf16>
  %1 = luminal.sum_reduce %0 dims [0] : tensor<9xbf16> -> tensor<bf16>
  return %1 : tensor<bf16>
}

// -----

// Layers of stacked weights share one region.
// CHECK-LABEL: luminal.region @region0 axes(i = 8)
// CHECK-NOT: luminal.region
// CHECK: %[[W0:.*]] = luminal.view %arg1 affine_map<(d0) -> (0, d0)>
// CHECK: %[[X:.*]] = luminal.launch @region0(%arg0, %[[W0]])
// CHECK: %[[W1:.*]] = luminal.view %arg1 affine_map<(d0) -> (1, d0)>
// CHECK: luminal.launch @region0(%[[X]], %[[W1]])
func.func @layers(%x: tensor<8xf32>, %w: tensor<2x8xf32>) -> tensor<8xf32> {
  %w0 = luminal.view %w affine_map<(i) -> (0, 7 - i)> : tensor<2x8xf32> -> tensor<8xf32>
  %0 = luminal.mul %x, %w0 : tensor<8xf32>
  %1 = luminal.contiguous %0 : tensor<8xf32>
  %w1 = luminal.view %w affine_map<(i) -> (1, 7 - i)> : tensor<2x8xf32> -> tensor<8xf32>
  %2 = luminal.mul %1, %w1 : tensor<8xf32>
  return %2 : tensor<8xf32>
}

// -----

// A sum that is compared with its own maximum is computed once, in a region before.
// CHECK-LABEL: func.func @peaks
// CHECK-NEXT: %[[SUM:.*]] = luminal.launch @region0(%arg0)
// CHECK-NEXT: luminal.launch @region1(%[[SUM]])
func.func @peaks(%x: tensor<5x3xf32>) -> tensor<5xi1> {
  %0 = luminal.sum_reduce %x dims [1] : tensor<5x3xf32> -> tensor<5xf32>
  %1 = luminal.max_reduce %0 dims [0] : tensor<5xf32> -> tensor<f32>
  %2 = luminal.view %1 affine_map<(i) -> ()> : tensor<f32> -> tensor<5xf32>
  %3 = luminal.less_than %0, %2 : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  return %3 : tensor<5xi1>
}

// -----

// Each result is a launch result of its own, or an empty constant.
// CHECK-LABEL: luminal.constant 0xFF800000 : f32
// CHECK: func.func @results
// CHECK-DAG: %[[R:.*]]:3 = luminal.launch
// CHECK-DAG: %[[NONE:.*]] = luminal.constant dense<> : tensor<2x0xf32>
// CHECK: return %[[R]]#1, %[[R]]#2, %[[R]]#0, %[[NONE]]
func.func @results(%x: tensor<2xf32>, %e: tensor<2x0xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2x0xf32>) {
  %0 = luminal.max_reduce %e dims [1] : tensor<2x0xf32> -> tensor<2xf32>
  return %x, %x, %0, %e : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2x0xf32>
}

// -----

func.func @foreign(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{'arith.negf' op is not a luminal op}}
  %0 = arith.negf %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{needs tensors of static shape, not 'tensor<?xf32>'}}
  return %x : tensor<?xf32>
}

// -----

// expected-error @below {{has branches}}
func.func @branches() {
  cf.br ^next
^next:
  return
}

// -----

// Where a value and what was made from it meet under different names, the value is renamed, on either side.
// CHECK-LABEL: luminal.region
// CHECK: %[[X:.*]] = luminal.sin
// CHECK: %[[S:.*]] = luminal.sum_reduce
// CHECK-NOT: luminal.reindex %[[S]]
// CHECK: luminal.mul %{{.*}}, %[[S]]
func.func @mixes_its_own_rows(%in: tensor<8x4xf32>) -> tensor<8x4xf32> {
  %x = luminal.sin %in : tensor<8x4xf32>
  %0 = luminal.view %x affine_map<(i, j, k) -> (i, k)> : tensor<8x4xf32> -> tensor<8x8x4xf32>
  %1 = luminal.view %x affine_map<(i, j, k) -> (j, k)> : tensor<8x4xf32> -> tensor<8x8x4xf32>
  %2 = luminal.mul %0, %1 : tensor<8x8x4xf32>
  %s = luminal.sum_reduce %2 dims [2] : tensor<8x8x4xf32> -> tensor<8x8xf32>
  %3 = luminal.view %x affine_map<(i, k, j) -> (j, k)> : tensor<8x4xf32> -> tensor<8x4x8xf32>
  %4 = luminal.view %s affine_map<(i, k, j) -> (i, j)> : tensor<8x8xf32> -> tensor<8x4x8xf32>
  %5 = luminal.mul %3, %4 : tensor<8x4x8xf32>
  %6 = luminal.sum_reduce %5 dims [2] : tensor<8x4x8xf32> -> tensor<8x4xf32>
  return %6 : tensor<8x4xf32>
}
