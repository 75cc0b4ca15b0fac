// RUN: luminal-opt %s --luminal-saturate | FileCheck %s

// Programs beside a rule's reach, where its result could overflow or cancel.

// The running maximum of y does not bound x.
// CHECK-LABEL: luminal.region @other_maximum
// CHECK-NOT: rebase
luminal.region @other_maximum axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>, %Y: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %y = luminal.load %Y[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %top = luminal.max_reduce %y over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %d = luminal.call sub(%x, %top) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %e = luminal.call exp(%d) : !luminal.term<f32, i>
  %s = luminal.sum_reduce %e over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}

// A low running maximum would make x - 2 * max large.
// CHECK-LABEL: luminal.region @twice_the_maximum
// CHECK-NOT: rebase
luminal.region @twice_the_maximum axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %top = luminal.max_reduce %x over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %twice = luminal.add %top, %top : !luminal.term<f32>
  %d = luminal.call sub(%x, %twice) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %e = luminal.call exp(%d) : !luminal.term<f32, i>
  %s = luminal.sum_reduce %e over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}

// A partial sum bounds nothing.
// CHECK-LABEL: luminal.region @below_the_mean
// CHECK-NOT: rebase
luminal.region @below_the_mean axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %t = luminal.sum_reduce %x over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %d = luminal.call sub(%x, %t) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %e = luminal.call exp(%d) : !luminal.term<f32, i>
  %s = luminal.sum_reduce %e over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}

// A running maximum below the threshold would not be subtracted.
// CHECK-LABEL: luminal.region @threshold
// CHECK-NOT: rebase
luminal.region @threshold axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %top = luminal.max_reduce %x over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %zero = luminal.constant 0.0 : f32
  %many = luminal.constant 1000.0 : f32
  %large = luminal.less_than %many, %top : (!luminal.term<f32>, !luminal.term<f32>) -> !luminal.term<i1>
  %shift = luminal.call select(%large, %top, %zero) : (!luminal.term<i1>, !luminal.term<f32>, !luminal.term<f32>) -> !luminal.term<f32>
  %d = luminal.call sub(%x, %shift) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %e = luminal.call exp(%d) : !luminal.term<f32, i>
  %s = luminal.sum_reduce %e over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}

// The division keeps the squares in range.
// CHECK-LABEL: luminal.region @scaled
// CHECK-NOT: hoist-factor
luminal.region @scaled axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %top = luminal.max_reduce %x over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %q = luminal.call div(%x, %top) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %square = luminal.mul %q, %q : !luminal.term<f32, i>
  %s = luminal.sum_reduce %square over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}

// No difference of squares.
// CHECK-LABEL: luminal.region @variance
// CHECK-NOT: distribute
luminal.region @variance axes(i = 64) constants [] {
^bb0(%X: tensor<64xf32>):
  %x = luminal.load %X[i] : tensor<64xf32> -> !luminal.term<f32, i>
  %t = luminal.sum_reduce %x over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %d = luminal.call sub(%x, %t) : (!luminal.term<f32, i>, !luminal.term<f32>) -> !luminal.term<f32, i>
  %square = luminal.mul %d, %d : !luminal.term<f32, i>
  %s = luminal.sum_reduce %square over [i] : !luminal.term<f32, i> -> !luminal.term<f32>
  %result = luminal.store %s to [] : !luminal.term<f32> -> tensor<f32>
  luminal.yield %result : tensor<f32>
}
