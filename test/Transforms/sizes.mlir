// RUN: luminal-opt %s --split-input-file --luminal-partition | FileCheck %s
// RUN: luminal-opt %s --split-input-file --luminal-partition --luminal-saturate --luminal-extract=target=cpu:x86-64-v3 \
// RUN:   | luminal-opt --split-input-file | FileCheck %s --check-prefix=KERNEL

// The mask becomes the size of an axis. A kernel masks only a digit on lanes.
// CHECK:      axes(i = ? <= 4096 from {{[01]}})
// CHECK-NOT:  select
// CHECK:      luminal.sum_reduce
// KERNEL:     luminal.kernel{{.*}} axes(i = ? <= 4096 from {{[01]}} by
// KERNEL:     luminal.call select
// KERNEL:     luminal.sum_reduce {{.*}} lanes]
func.func @masked_sum(%x: tensor<4096xf32>, %n: tensor<i32>) -> tensor<f32> {
  %at = luminal.iota affine_map<(i) -> (i)> : tensor<4096xi32>
  %size = luminal.view %n affine_map<(i) -> ()> : tensor<i32> -> tensor<4096xi32>
  %live = luminal.less_than %at, %size : (tensor<4096xi32>, tensor<4096xi32>) -> tensor<4096xi1>
  %zero = luminal.constant dense<0.0> : tensor<4096xf32>
  %kept = luminal.call select(%live, %x, %zero) : (tensor<4096xi1>, tensor<4096xf32>, tensor<4096xf32>) -> tensor<4096xf32>
  %sum = luminal.sum_reduce %kept dims [0] : tensor<4096xf32> -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

// What is not needed of a result is not needed of the region before it.
// CHECK:      @region0 axes(i = ? <= 64 from 1, j = 8)
// CHECK:      luminal.exp2
// CHECK:      @region1 axes(i = ? <= 64 from 1, j = 8)
// CHECK:      luminal.sqrt
func.func @live(%n: tensor<i32>, %x: tensor<64x8xf32>) -> (tensor<64x8xf32> {luminal.live = array<i64: 0, -1>}) {
  %a = luminal.exp2 %x : tensor<64x8xf32>
  %b = luminal.contiguous %a : tensor<64x8xf32>
  %c = luminal.sqrt %b : tensor<64x8xf32>
  return %c : tensor<64x8xf32>
}

// -----

// CHECK:      axes(i = 64) constants [] updates
// KERNEL:     luminal.kernel{{.*}} in_place {{.*}}"update-in-place"
func.func @update(%state: tensor<64xf32>, %x: tensor<64xf32>) -> (tensor<64xf32> {luminal.updates = 0}) {
  %at = luminal.iota affine_map<(i) -> (i)> : tensor<64xi32>
  %end = luminal.constant dense<8> : tensor<64xi32>
  %first = luminal.less_than %at, %end : (tensor<64xi32>, tensor<64xi32>) -> tensor<64xi1>
  %next = luminal.call select(%first, %x, %state) : (tensor<64xi1>, tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
  return %next : tensor<64xf32>
}
