// RUN: luminal-opt --convert-linalg-to-luminal --split-input-file --verify-diagnostics %s

// expected-error @+1 {{argument 0 of @main: 'tensor<?xf32>' has a dynamic size}}
func.func @main(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @+1 {{'tensor<2xcomplex<f32>>' is not a supported type}}
func.func @main(%x: tensor<2xcomplex<f32>>) {
  return
}

// -----

// expected-error @+1 {{'memref<2xf32>' is not a supported type}}
func.func @main(%x: memref<2xf32>) {
  return
}

// -----

// expected-error @+1 {{has an encoding}}
func.func @main(%x: tensor<2xf32, "packed">) {
  return
}

// -----

// expected-error @+1 {{has more than 2^40 elements}}
func.func @main(%x: tensor<4000000000x4000000000xf32>) {
  return
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot convert 'stablehlo.fft': the operation is not supported}}
  %y = "stablehlo.fft"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: f32) -> f8E5M2 {
  // expected-error @+1 {{cannot convert 'arith.truncf': 'f8E5M2' is not a supported type}}
  %y = arith.truncf %x : f32 to f8E5M2
  return %y : f8E5M2
}

// -----

func.func @main(%x: f32) -> f16 {
  // expected-error @+1 {{it does not round to the nearest even}}
  %y = arith.truncf %x upward : f32 to f16
  return %y : f16
}

// -----

func.func @main(%x: i64) -> i64 {
  // expected-error @+1 {{its product has more than 64 bits}}
  %low, %y = arith.mului_extended %x, %x : i64
  return %y : i64
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xi32> {
  // expected-error @+1 {{it changes more than the signedness of integers}}
  %y = builtin.unrealized_conversion_cast %x : tensor<4xf32> to tensor<4xi32>
  return %y : tensor<4xi32>
}

// -----

func.func @main(%n: index) -> tensor<?xf32> {
  // expected-error @+1 {{cannot convert 'tensor.empty': it has a dynamic size}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main() -> tensor<?xf32> {
  // expected-error @+1 {{cannot convert 'ub.poison': it has a dynamic size}}
  %y = ub.poison : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main() -> tensor<?xf32> {
  %n = arith.constant -1 : index
  // expected-error @+1 {{it has a negative size}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main() -> tensor<?xf32> {
  %n = arith.constant 1152921504606846976 : index
  // expected-error @+1 {{it has a size beyond 2^40}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %n: index) -> index {
  // expected-error @+1 {{its dimension is dynamic or out of range}}
  %y = tensor.dim %x, %n : tensor<4xf32>
  return %y : index
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<5xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  // expected-error @+1 {{it declares 'tensor<5xf32>' for 'tensor<4xf32>'}}
  %y = tensor.cast %any : tensor<?xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %sizes: tensor<1xindex>) -> tensor<5xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  // expected-error @+1 {{it changes the number of elements}}
  %y = tensor.reshape %any(%sizes) : (tensor<?xf32>, tensor<1xindex>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %sizes: tensor<1xindex>) -> tensor<?xf32> {
  // expected-error @+1 {{cannot convert 'tensor.reshape': it has a dynamic size}}
  %y = tensor.reshape %x(%sizes) : (tensor<4xf32>, tensor<1xindex>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %sizes: tensor<1xindex>) -> tensor<*xf32> {
  // expected-error @+1 {{it has a dynamic rank}}
  %y = tensor.reshape %x(%sizes) : (tensor<4xf32>, tensor<1xindex>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<?xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %n = arith.constant 5 : index
  %other = tensor.empty(%n) : tensor<?xf32>
  // expected-error @+1 {{its operands' shapes differ}}
  %y = arith.addf %any, %other : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<?xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %n = arith.constant 5 : index
  %other = tensor.empty(%n) : tensor<?xf32>
  // expected-error @+1 {{its operands' shapes differ}}
  %y = linalg.exp ins(%any : tensor<?xf32>) outs(%other : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{it has a stride of 0}}
  %y = tensor.insert_slice %x into %x[0] [4] [0] : tensor<4xf32> into tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main() -> tensor<4xf32> {
  // expected-error @+1 {{its elements are not dense}}
  %y = arith.constant sparse<[[1]], [1.0]> : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main() -> tensor<4xf32> {
  // expected-error @+1 {{the resource "short" holds 4 bytes, and 'tensor<4xf32>' needs 16}}
  %y = arith.constant dense_resource<short> : tensor<4xf32>
  return %y : tensor<4xf32>
}
{-# dialect_resources: { builtin: { short: "0x040000000000803F" } } #-}

// -----

func.func @main() -> (tensor<2xf32>, tensor<4xf32>) {
  %x = arith.constant dense_resource<w> : tensor<2xf32>
  // expected-error @+1 {{is both 'tensor<2xf32>' and 'tensor<4xf32>'}}
  %y = arith.constant dense_resource<w> : tensor<4xf32>
  return %x, %y : tensor<2xf32>, tensor<4xf32>
}

// -----

ml_program.global private @w(#ml_program.extern<tensor<?xf32>>) : tensor<?xf32>
func.func @main() -> tensor<?xf32> {
  // expected-error @+1 {{the weight "w" is not a static tensor}}
  %y = ml_program.global_load @w : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

ml_program.global private mutable @state : tensor<4xf32>
func.func @main() -> tensor<4xf32> {
  // expected-error @+1 {{@state is mutable}}
  %y = ml_program.global_load @state : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func private @outside(tensor<4xf32>) -> tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{the function has no body}}
  %y = call @outside(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{@main calls itself}}
  %y = call @main(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %no = arith.constant false
  // expected-error @+1 {{it always fails: sizes must match}}
  cf.assert %no, "sizes must match"
  return %x : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{its number of steps depends on data}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%v = %x) -> tensor<4xf32> {
    scf.yield %v : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c1 = arith.constant 1 : index
  %n = arith.constant 1026 : index
  // expected-error @+1 {{it has more steps than the limit of 1024}}
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%v = %x) -> tensor<4xf32> {
    scf.yield %v : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %c: i1) -> tensor<?xf32> {
  %any = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %n = arith.constant 5 : index
  %other = tensor.empty(%n) : tensor<?xf32>
  // expected-error @+1 {{its branches give 'tensor<4xf32>' and 'tensor<5xf32>'}}
  %y = scf.if %c -> tensor<?xf32> {
    scf.yield %any : tensor<?xf32>
  } else {
    scf.yield %other : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// -----

// expected-error @+1 {{it has branches between blocks}}
func.func @main() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @+1 {{it is outside any function}}
%x = arith.constant 1 : i32
func.func @main() {
  return
}

// -----

func.func @main(%x: tensor<2000xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{its 2000 steps are more than the limit of 1024 for unrolling}}
  %y = linalg.reduce { math.atan2 } ins(%x : tensor<2000xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// -----

func.func @main(%x: tensor<4xf32>, %out: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @+1 {{its outputs are not indexed by the same loops}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
      iterator_types = ["parallel"]} ins(%x : tensor<4xf32>) outs(%out : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @main(%x: tensor<100000x100000xf32>) -> tensor<100000x100000xf32> {
  // expected-error @+1 {{its loops have more than 2^40 steps}}
  %y = linalg.matmul ins(%x, %x : tensor<100000x100000xf32>, tensor<100000x100000xf32>)
      outs(%x : tensor<100000x100000xf32>) -> tensor<100000x100000xf32>
  return %y : tensor<100000x100000xf32>
}

// -----

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{it does not act on tensors of floats}}
  %y = linalg.softmax dimension(0) ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{it makes a tensor at each point of a loop nest}}
    %t = tensor.extract_slice %x[%i] [4] [1] : tensor<4xf32> to tensor<4xf32>
    %e = tensor.extract %t[%i] : tensor<4xf32>
    tensor.yield %e : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tensor.generate {
  ^bb0(%i: index):
    // expected-error @+1 {{it is inside the body of a loop nest}}
    %t = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
    %e = tensor.extract %t[%i] : tensor<4xf32>
    tensor.yield %e : f32
  } : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %at: tensor<4xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{its dimensions do not fit its operands' shapes}}
  %y = "stablehlo.scatter"(%x, %at, %x) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [3], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) : (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %at: tensor<4xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{its body does not give one scalar}}
  %y = "stablehlo.scatter"(%x, %at, %x) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %a, %b : tensor<f32>, tensor<f32>
  }) : (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %at: tensor<4xi32>) -> tensor<4xf32> {
  // expected-error @+1 {{its indices may repeat}}
  %y = "stablehlo.scatter"(%x, %at, %x) <{scatter_dimension_numbers = #stablehlo.scatter<
      inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = arith.divf %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{its dimension does not fit}}
  %y = tm_tensor.sort dimension(1) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{its body does not give 'i1'}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{it declares 1 values for 2}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{its body does not take scalars}}
  %y = tm_tensor.sort dimension(0) outs(%x : tensor<4xf32>) {
  ^bb0(%a: tensor<4xf32>):
    tm_tensor.yield %a : tensor<4xf32>
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{it is not inclusive}}
  %y = tm_tensor.scan dimension(0) inclusive(false) ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%n: tensor<i32>) -> tensor<4xf32> {
  // expected-error @+1 {{its branches do not give its results}}
  %y = "stablehlo.case"(%n) ({
    stablehlo.return %n : tensor<i32>
  }) : (tensor<i32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @+1 {{its dimensions do not fit its operands' shapes}}
  %c = stablehlo.dot_general %a, %a, contracting_dims = [1] x [0] : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %c : tensor<2x3xf32>
}
