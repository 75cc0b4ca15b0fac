// RUN: luminal-opt %s --split-input-file --allow-unregistered-dialect --verify-diagnostics \
// RUN:   --luminal-optimize="target=cpu:x86-64-v3 threads=2 budget=0" -o %t.mlir
// RUN: FileCheck %s < %t.mlir --implicit-check-not=luminal. --implicit-check-not=linalg.matmul
// RUN: mlir-opt %t.mlir --split-input-file --allow-unregistered-dialect -o /dev/null

// The stock mlir-opt writes the same.
// RUN: mlir-opt %s --split-input-file --allow-unregistered-dialect --verify-diagnostics \
// RUN:   --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline="builtin.module(luminal-optimize{target=cpu:x86-64-v3 threads=2 budget=0})" | diff - %t.mlir

!t = tensor<128x128xf32>
// CHECK-LABEL: module @unknown attributes {theirs.flag}
module @unknown attributes {theirs.flag} {
  // CHECK: func.func @main(%arg0: tensor<128x128xf32> {theirs.name = "a"}, %arg1: tensor<128x128xf32>) -> tensor<128x128xf32> attributes {theirs.entry}
  // CHECK-NEXT: %0 = call @luminal_island0(%arg0, %arg1)
  // CHECK-NEXT: %1 = "theirs.sort"(%0)
  // CHECK-NEXT: %2 = call @luminal_island1(%1, %arg0)
  // CHECK-NEXT: return %2
  // CHECK: math.fma {{.*}} : vector<8xf32>
  // CHECK: func.func private @luminal_island0(
  // CHECK: scf.parallel
  func.func @main(%a: !t {theirs.name = "a"}, %b: !t) -> !t attributes {theirs.entry} {
    %zeros = arith.constant dense<0.0> : !t
    %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
    %d = arith.addf %c, %a : !t
    // expected-remark @below {{'theirs.sort' is left in place: the operation is not supported}}
    %e = "theirs.sort"(%d) : (!t) -> !t
    %f = arith.mulf %e, %a : !t
    return %f : !t
  }
}

// -----

// CHECK-LABEL: func.func private @control_flow(%arg0: tensor<8xindex>, %arg1: i1, %arg2: index) -> tensor<8xindex>
// CHECK: cf.cond_br
// CHECK: scf.for
// CHECK-NEXT: call @luminal_island0
// CHECK-NEXT: func.call @elsewhere
// CHECK: ^bb2:
// CHECK-NEXT: call @luminal_island1
!t = tensor<8xindex>
func.func private @control_flow(%x: !t, %which: i1, %n: index) -> !t {
  %one = arith.constant 1 : index
  cf.cond_br %which, ^loop, ^once
^loop:
  // expected-remark @below {{'scf.for' is left in place: it is control flow}}
  %y = scf.for %i = %one to %n step %one iter_args(%state = %x) -> !t {
    %sum = arith.addi %state, %x : !t
    // expected-remark @below {{'func.call' is left in place: it is control flow}}
    %next = func.call @elsewhere(%sum) : (!t) -> !t
    scf.yield %next : !t
  }
  return %y : !t
^once:
  %square = arith.muli %x, %x : !t
  return %square : !t
}
func.func private @elsewhere(!t) -> !t

// -----

// CHECK-LABEL: func.func @inexpressible
// CHECK-NEXT: math.exp
// CHECK-NEXT: arith.addf
// CHECK-NEXT: tensor.collapse_shape
// CHECK-NEXT: tensor.insert
// CHECK-NEXT: linalg.copy
// CHECK-NEXT: return
func.func @inexpressible(%x: tensor<?xf32>, %tiny: tensor<4xf8E5M2>, %y: tensor<2x2xf32>, %v: f32, %i: index,
                         %m: memref<4xf32>) -> (tensor<?xf32>, tensor<4xf8E5M2>, tensor<4xf32>, tensor<2x2xf32>) {
  // expected-remark @below {{'math.exp' is left in place: it has a dynamic shape}}
  %0 = math.exp %x : tensor<?xf32>
  // expected-remark @below {{'arith.addf' is left in place: 'tensor<4xf8E5M2>' is not a supported type}}
  %1 = arith.addf %tiny, %tiny : tensor<4xf8E5M2>
  // expected-remark @below {{'tensor.collapse_shape' is left in place: it computes nothing}}
  %2 = tensor.collapse_shape %y [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  // expected-remark @below {{'tensor.insert' is left in place: a kernel would copy the tensor that it updates}}
  %3 = tensor.insert %v into %y[%i, %i] : tensor<2x2xf32>
  // expected-remark @below {{'linalg.copy' is left in place: it may have side effects}}
  linalg.copy ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
  return %0, %1, %2, %3 : tensor<?xf32>, tensor<4xf8E5M2>, tensor<4xf32>, tensor<2x2xf32>
}

// -----

// Nothing moves past a side effect, and a taken name is avoided.
// CHECK-LABEL: func.func @luminal_island0
// CHECK-NEXT: call @luminal1_island0
// CHECK-NEXT: memref.store
// CHECK-NEXT: call @luminal1_island1
func.func @luminal_island0(%x: tensor<4xf32>, %m: memref<f32>, %v: f32) -> tensor<4xf32> {
  %0 = arith.addf %x, %x : tensor<4xf32>
  memref.store %v, %m[] : memref<f32>
  %1 = arith.mulf %0, %0 : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// TOSA and Luminal's own ops are taken too.
// CHECK-LABEL: func.func @mixed
// CHECK-NEXT: arith.constant dense<[1, 2]>
// CHECK-NEXT: call @luminal_island0
// CHECK-NEXT: return
func.func @mixed(%x: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %table = luminal.constant dense<[1, 2]> : tensor<2xi32>
  %0 = tosa.abs %x : (tensor<2xi32>) -> tensor<2xi32>
  %1 = luminal.add %0, %table : tensor<2xi32>
  return %1, %table : tensor<2xi32>, tensor<2xi32>
}

// -----

// CHECK-LABEL: func.func @unreachable
// CHECK: no predecessors
// CHECK-NEXT: arith.addf
func.func @unreachable(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
^never:
  %0 = arith.addf %1, %x : tensor<4xf32>
  %1 = arith.addf %0, %x : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----

// CHECK-LABEL: module @inner
// CHECK: arith.addf
module {
  // expected-remark @below {{'builtin.module' is left in place: it is no function of this module}}
  module @inner {
    func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = arith.addf %x, %x : tensor<4xf32>
      return %0 : tensor<4xf32>
    }
  }
}

// -----

// expected-error @below {{a kernel calls "atan2" of the C library, which this symbol hides: rename it}}
func.func @atan2(%x: tensor<4xf64>, %y: tensor<4xf64>) -> tensor<4xf64> {
  %0 = math.atan2 %x, %y : tensor<4xf64>
  return %0 : tensor<4xf64>
}

// -----

func.func @hidden(%x: tensor<2xf32>) {
  // expected-remark @below {{'theirs.scope' is left in place: the operation is not supported}}
  "theirs.scope"() ({
    // expected-error @below {{'luminal.add' is in no kernel, and has no upstream form}}
    %0 = luminal.add %x, %x : tensor<2xf32>
    "theirs.yield"(%0) : (tensor<2xf32>) -> ()
  }) : () -> ()
  return
}
