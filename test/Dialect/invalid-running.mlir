// RUN: luminal-opt %s --split-input-file --verify-diagnostics

func.func @later_digit(%x: !luminal.term<f32, i>) {
  // expected-error @below {{and along no later digit of that axis}}
  %0 = luminal.previous %x over [i.0] : !luminal.term<f32, i>
  return
}

// -----

func.func @inner_steps(%x: !luminal.term<f32, i.1>) {
  // expected-error @below {{must be over the first digits of one axis}}
  %0 = luminal.scan sum %x over [i.1] : !luminal.term<f32, i.1> -> !luminal.term<f32, i.1>
  return
}

// -----

func.func @repaired_maximum(%x: !luminal.term<f32, i.0>) {
  // expected-error @below {{can repair only a sum of f32 or f64}}
  %0 = luminal.scan max %x repair(%x : !luminal.term<f32, i.0>) over [i.0]
      : !luminal.term<f32, i.0> -> !luminal.term<f32, i.0>
  return
}

// -----

func.func @repair_of_a_whole_axis(%x: !luminal.term<f32, i>) {
  // expected-error @below {{has a repair, so it must be over one first digit}}
  %0 = luminal.sum_reduce %x repair(%x : !luminal.term<f32, i>) over [i]
      : !luminal.term<f32, i> -> !luminal.term<f32>
  return
}

// -----

func.func @integer_stretch() {
  // expected-error @below {{must give f32 or f64}}
  %0 = luminal.stretch over [i.0] : !luminal.term<i32, i.0>
  return
}
