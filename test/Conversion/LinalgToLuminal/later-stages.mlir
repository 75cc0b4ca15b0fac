// A program that is already partitioned or scheduled passes through unchanged.
// RUN: luminal-opt --luminal-import --luminal-partition %s -o %t.partitioned
// RUN: luminal-opt --luminal-import %t.partitioned | diff - %t.partitioned
// RUN: luminal-opt --luminal-saturate %t.partitioned -o %t.saturated
// RUN: luminal-opt --luminal-import %t.saturated | diff - %t.saturated
// RUN: luminal-opt --luminal-extract %t.saturated -o %t.scheduled
// RUN: luminal-opt --luminal-import %t.scheduled | diff - %t.scheduled
// RUN: luminal-opt --luminal-plan-buffers %t.scheduled -o %t.planned
// RUN: luminal-opt --luminal-import %t.planned | diff - %t.planned

func.func @main(%x: tensor<8x8xf32>) -> (tensor<8x8xf32>, tensor<8x8xf32>) {
  %y = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y, %y : tensor<8x8xf32>, tensor<8x8xf32>
}
