// RUN: luminal-opt %s --split-input-file --verify-diagnostics --luminal-plan-buffers | FileCheck %s

!t = tensor<20xf32>
!e = !luminal.term<f32, i>

luminal.region @twice axes() constants [1] {
^bb0(%x: !t, %w: !t):
  %packed = luminal.kernel at_load(%w) axes(i = 20) : (!t) -> !t {
  ^bb0(%a: !t):
    %0 = luminal.load %a[i] : !t -> !e
    %1 = luminal.store %0 to [i] tile [i] : !e -> !t
    luminal.yield %1 : !t
  }
  %first = luminal.kernel(%x, %packed) axes(i = 20) : (!t, !t) -> !t {
  ^bb0(%a: !t, %b: !t):
    %0 = luminal.load %a[i] : !t -> !e
    %1 = luminal.load %b[i] : !t -> !e
    %2 = luminal.add %0, %1 : !e
    %3 = luminal.store %2 to [i] tile [i] : !e -> !t
    luminal.yield %3 : !t
  }
  %second = luminal.kernel(%first) axes(i = 20) : (!t) -> !t {
  ^bb0(%a: !t):
    %0 = luminal.load %a[19 - i] : !t -> !e
    %1 = luminal.store %0 to [i] tile [i] : !e -> !t
    luminal.yield %1 : !t
  }
  luminal.yield %second : !t
}

// Two slots of 80 bytes, each aligned to 64, serve a chain of any length.
// CHECK-LABEL: func @chain
// CHECK-SAME: luminal.arena_bytes = 256
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128>
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128>
// CHECK-NEXT: luminal.offsets = array<i64: 0, -1>
func.func @chain(%x: !t, %w: !t {luminal.parameter}) -> !t {
  %0 = luminal.launch @twice(%x, %w) : (!t, !t) -> !t
  %1 = luminal.launch @twice(%0, %w) : (!t, !t) -> !t
  %2 = luminal.launch @twice(%1, %w) : (!t, !t) -> !t
  return %2 : !t
}

// %0 lives until the last launch. It is no constant, so it is packed in each run.
// CHECK-LABEL: func @long_lived
// CHECK-SAME: luminal.arena_bytes = 384
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128>
// CHECK-NEXT: luminal.offsets = array<i64: 0, 256>
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128, -1>
func.func @long_lived(%x: !t, %w: !t {luminal.parameter}) -> !t {
  %0 = luminal.launch @twice(%x, %w) : (!t, !t) -> !t
  %1 = luminal.launch @twice(%0, %w) : (!t, !t) -> !t
  %2 = luminal.launch @twice(%1, %0) : (!t, !t) -> !t
  return %2 : !t
}

// A result that is read again takes no arena, nor does one that is never read keep any.
// CHECK-LABEL: func @results
// CHECK-SAME: luminal.arena_bytes = 256
// CHECK-NEXT: luminal.offsets = array<i64: 0, -1>
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128>
// CHECK-NEXT: luminal.offsets = array<i64: 0, 128>
func.func @results(%x: !t, %w: !t {luminal.parameter}) -> !t {
  %0 = luminal.launch @twice(%x, %w) : (!t, !t) -> !t
  %1 = luminal.launch @twice(%0, %w) : (!t, !t) -> !t
  %2 = luminal.launch @twice(%0, %w) : (!t, !t) -> !t
  return %0 : !t
}

// -----

// expected-error @below {{this region has no schedule}}
luminal.region @terms axes(i = 2) constants [] {
^bb0(%x: tensor<2xf32>):
  %0 = luminal.load %x[i] : tensor<2xf32> -> !luminal.term<f32, i>
  %1 = luminal.store %0 to [i] : !luminal.term<f32, i> -> tensor<2xf32>
  luminal.yield %1 : tensor<2xf32>
}
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = luminal.launch @terms(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{'luminal.sin' op is outside any region}}
  %0 = luminal.sin %x : tensor<2xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{result 0 must be a launch result of its own}}
  return %x : tensor<2xf32>
}

// -----

// expected-error @below {{cannot hold a value of type 'tensor<?xf32>'}}
func.func @main(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{is beyond the limit of 2^62 bytes}}
func.func @main(%x: tensor<4294967296x4294967296xf32>) {
  return
}

// -----

// expected-error @below {{a function to compile must have one block}}
func.func @main() {
  cf.br ^next
^next:
  return
}
