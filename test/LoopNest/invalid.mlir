// RUN: luminal-opt %s --split-input-file --convert-luminal-to-vector --verify-diagnostics

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    // expected-error @below {{varies along axis j, but a digit of it is in no loop around this use}}
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %s = luminal.store %0 to [i, j] tile [i] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{opens a digit of j before an earlier one}}
    %s = luminal.store %0 to [i, j] tile [i, j.2, j.0] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{may put on lanes only the last digit of one axis at a time}}
    %s = luminal.store %0 to [i, j] tile [i, j.0 lanes, j.2] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{may deal to cores only the first loops of the kernel's store}}
    %s = luminal.store %0 to [i, j] tile [i, j.0 cores, j.2] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4, k = 2) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{has a digit in its tile that its subscripts lack}}
    %s = luminal.store %0 to [i, j] tile [i, j, k] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{must be in cache or in register inside a kernel}}
    %1 = luminal.contiguous %0 tile [j] in global : !luminal.term<f32, i, j>
    %s = luminal.store %1 to [i, j] tile [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{must hold the digit that is on lanes in its tile}}
    %1 = luminal.contiguous %0 tile [i] in cache : !luminal.term<f32, i, j>
    %s = luminal.store %1 to [i, j] tile [j.0, j.2 lanes, i] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4, k = 2) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{has a digit in its tile that it does not vary along}}
    %1 = luminal.contiguous %0 tile [k] in cache : !luminal.term<f32, i, j>
    %s = luminal.store %1 to [i, j] tile [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  %k = luminal.kernel (%in) axes(i = 4, j = 4 by [1, 2]) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    // expected-error @below {{is marked through, so only a like reduction may use it}}
    %1 = luminal.sum_reduce %0 over [j] through : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
    %s = luminal.store %1 to [i, j] tile [i, j] : !luminal.term<f32, i> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  // expected-error @below {{needs a bound below 2^30 for axis i, and a tensor of one i32 as argument 0}}
  %k = luminal.kernel (%in) axes(i = ? <= 4, j = 4) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, j] : tensor<4x4xf32> -> !luminal.term<f32, i, j>
    %s = luminal.store %0 to [i, j] tile [i, j] : !luminal.term<f32, i, j> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<4x4xf32>):
  // expected-error @below {{unrolls to more than 200000 statements}}
  %k = luminal.kernel (%in) axes(i = 4, j = 4, k = 1000000) : (tensor<4x4xf32>) -> tensor<4x4xf32> {
  ^bb0(%x: tensor<4x4xf32>):
    %0 = luminal.load %x[i, k] : tensor<4x4xf32> -> !luminal.term<f32, i, k>
    %1 = luminal.sum_reduce %0 over [k.0 unrolled, k.1, k.2] : !luminal.term<f32, i, k> -> !luminal.term<f32, i>
    %s = luminal.store %1 to [i, j] tile [i, j] : !luminal.term<f32, i> -> tensor<4x4xf32>
    luminal.yield %s : tensor<4x4xf32>
  }
  luminal.yield %k : tensor<4x4xf32>
}
func.func @f(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = luminal.launch @r(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

luminal.region @r axes() constants [] {
^bb0(%in: tensor<64xf32>):
  %k = luminal.kernel (%in) axes(i = 64) : (tensor<64xf32>) -> tensor<64xf32> {
  ^bb0(%x: tensor<64xf32>):
    %0 = luminal.load %x[i] : tensor<64xf32> -> !luminal.term<f32, i>
    // expected-error @below {{must step in one serial loop}}
    %1 = luminal.scan sum %0 over [i] : !luminal.term<f32, i> -> !luminal.term<f32, i>
    %s = luminal.store %1 to [i] tile [i.0 cores] : !luminal.term<f32, i> -> tensor<64xf32>
    luminal.yield %s : tensor<64xf32>
  }
  luminal.yield %k : tensor<64xf32>
}
func.func @f(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = luminal.launch @r(%x) : (tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}
