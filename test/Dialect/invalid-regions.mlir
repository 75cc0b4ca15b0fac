// RUN: luminal-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unknown axis 'z'}}
func.func private @f(!luminal.term<f32, z>)

// -----

// expected-error @below {{an axis has 3 digits}}
func.func private @f(!luminal.term<f32, i.3>)

// -----

// expected-error @below {{a term cannot hold 'index'}}
func.func private @f(!luminal.term<index>)

// -----

// expected-error @below {{extents and sizes lie from 1 to 2^40}}
luminal.region @r axes(i = 4 by [0, 1]) constants [] {}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error @below {{must be inside a luminal.region}}
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  return
}

// -----

luminal.region @r axes(i = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{uses an axis that is not declared}}
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{needs 2 subscripts}}
  %0 = luminal.load %x[i + j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{may multiply and divide only by constants}}
  %0 = luminal.load %x[i mod s0, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{uses a symbol that has no operand}}
  %0 = luminal.load %x[i + s0, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %f = luminal.constant 1.0 : f32
  // expected-error @below {{needs symbols of i32 or i64}}
  %0 = luminal.load %x[i + s0, j] (%f : !luminal.term<f32>) : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{must give '!luminal.term<f32, i>'}}
  %0 = luminal.load %x[i, i] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  // expected-error @below {{must read an argument}}
  %1 = luminal.load %s[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x0xf32>):
  // expected-error @below {{cannot read an empty tensor}}
  %0 = luminal.load %x[i, j] : tensor<4x0xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{must give integers}}
  %0 = luminal.index [i + j] : !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{must replace distinct axes}}
  %1 = luminal.reindex %0 [i, i] as [j, j] : !luminal.term<f32, i, j> -> !luminal.term<f32, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4, k = 2) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{must replace whole axes of its operand}}
  %1 = luminal.reindex %0 [k] as [j] : !luminal.term<f32, i, j> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{cannot change the element type}}
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf16>
  luminal.yield %s : tensor<4x4xf16>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{must mention every axis of its operand}}
  %s = luminal.store %0 to [i, i] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{writes outside its result}}
  %s = luminal.store %0 to [i + 1, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

// expected-error @below {{must yield distinct stores or kernels}}
luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %x : tensor<4x4xf32>
}

// -----

// expected-error @below {{must take tensors of static shape}}
luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>, %n: i32):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

// expected-error @below {{must have a result}}
luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield
}

// -----

// expected-error @below {{has no argument 1}}
luminal.region @r axes(i = 4, j = 4) constants [1] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  // expected-error @below {{is not a term}}
  %1 = luminal.sin %x : tensor<4x4xf32>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

// expected-error @below {{mixes kernels and terms}}
luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %one = luminal.constant 1.0 : f32
  %k = luminal.kernel (%in) axes(i = 4, j = 4) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}

// -----

// expected-error @below {{may hold only stores after its e-graph}}
luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %one = luminal.constant 1.0 : f32
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %c = luminal.eclass %0 : !luminal.term<f32, i, j>
    luminal.yield %c : !luminal.term<f32, i, j>
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  // expected-error @below {{runs at load, so it may read only constants}}
  %k = luminal.kernel at_load(%in) axes(i = 4, j = 4) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{cannot be part of a kernel}}
    %1 = luminal.reindex %0 [i, j] as [j, i] : !luminal.term<f32, i, j> -> !luminal.term<f32, i, j>
    %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  // expected-error @below {{must yield a class for each result}}
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %c = luminal.eclass %0 : !luminal.term<f32, i, j>
    luminal.yield
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %d = luminal.eclass %0 : !luminal.term<f32, i, j>
    // expected-error @below {{must hold e-nodes}}
    %c = luminal.eclass %d : !luminal.term<f32, i, j>
    luminal.yield %c : !luminal.term<f32, i, j>
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    // expected-error @below {{must use classes, not e-nodes}}
    %1 = luminal.sin %0 : !luminal.term<f32, i, j>
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %c = luminal.eclass %1 : !luminal.term<f32, i, j>
    luminal.yield %c : !luminal.term<f32, i, j>
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    // expected-error @below {{must be in exactly one class}}
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %c = luminal.eclass %0 : !luminal.term<f32, i, j>
    %d = luminal.eclass %0 : !luminal.term<f32, i, j>
    luminal.yield %c : !luminal.term<f32, i, j>
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %g = luminal.egraph saturated counts {} -> (!luminal.term<f32, i, j>) {
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %1 = luminal.sin %c : !luminal.term<f32, i, j>
    // expected-error @below {{is defined by itself}}
    %c = luminal.eclass %1, %0 : !luminal.term<f32, i, j>
    luminal.yield %c : !luminal.term<f32, i, j>
  }
  %s = luminal.store %g to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}

// -----

func.func @f() {
  // expected-error @below {{names no region: @r}}
  luminal.launch @r() : () -> ()
  return
}

// -----

luminal.region @r axes(i = 4, j = 4) constants [] {
^bb0(%x: tensor<4x4xf32>):
  %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
  %s = luminal.store %0 to [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
  luminal.yield %s : tensor<4x4xf32>
}
func.func @f() {
  // expected-error @below {{does not match the types of @r}}
  luminal.launch @r() : () -> ()
  return
}

// -----

// expected-error @below {{this IR has version 2 : i64, and this release reads version 1}}
module attributes {luminal.version = 2} {}
