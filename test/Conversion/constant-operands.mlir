// The emitter has short forms for some constant operands.
// RUN: luminal-runner %s --budget=0 --input="5xf32=-3 -0 inf nan 1e30" | FileCheck %s
// RUN: luminal-runner %s --budget=0 --emit=llvm | FileCheck %s --check-prefix=CODE --implicit-check-not=llvm.pow

// CHECK: 5xf32=9 0 inf nan inf
// CHECK: 5xf32=-27 -0 inf nan inf
// CHECK: 5xf32=2 2 inf nan 1e+30
// CHECK: 5xf32=-3 -0 2 nan 2
// CODE: fmul
func.func @main(%x: tensor<5xf32>) -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>) {
  %two = luminal.constant dense<2.0> : tensor<5xf32>
  %three = luminal.constant dense<3.0> : tensor<5xf32>
  %0 = luminal.call pow(%x, %two) : tensor<5xf32>
  %1 = luminal.call pow(%x, %three) : tensor<5xf32>
  %2 = luminal.call max(%two, %x) : tensor<5xf32>
  %3 = luminal.call min(%x, %two) : tensor<5xf32>
  return %0, %1, %2, %3 : tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>
}
