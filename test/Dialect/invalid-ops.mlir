// RUN: luminal-opt %s --split-input-file --verify-diagnostics

func.func @floats_only(%x: tensor<2xi32>) {
  // expected-error @+1 {{needs floats, not 'i32'}}
  %0 = luminal.exp2 %x : tensor<2xi32>
  return
}

// -----

func.func @rank_limit(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @+1 {{rank 17, above the rank limit of 16}}
  %0 = luminal.sqrt %a : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @size_limit(%a: tensor<1048576x1048577xf32>) {
  // expected-error @+1 {{above the size limit of 2^40 elements}}
  %0 = luminal.sqrt %a : tensor<1048576x1048577xf32>
  return
}

// -----

func.func @size_that_overflows() {
  // expected-error @+1 {{above the size limit of 2^40 elements}}
  %0 = luminal.iota affine_map<(i, j) -> (i)> : tensor<4294967296x4294967296xi32>
  return
}

// -----

func.func @encoding(%a: tensor<2xf32, "packed">) {
  // expected-error @+1 {{cannot take a tensor with an encoding}}
  %0 = luminal.sqrt %a : tensor<2xf32, "packed">
  return
}

// -----

func.func @term_element() {
  // expected-error @+1 {{cannot take terms of 'i7'}}
  %0 = luminal.constant 1 : i7
  return
}

// -----

func.func @mixed_elements(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{mixes the element types 'f32' and 'i32'}}
  %0 = luminal.add %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @product_without_mask(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{mixes the element types 'f32' and 'i32'}}
  %0 = luminal.mul %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @masked_product(%a: tensor<2xi1>, %b: tensor<2xf32>) {
  // expected-error @+1 {{must give 'tensor<2xf32>'}}
  %0 = luminal.mul %a, %b : (tensor<2xi1>, tensor<2xf32>) -> tensor<2xi1>
  return
}

// -----

func.func @mixed_shapes(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{needs operands of one shape}}
  %0 = luminal.add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @tensor_and_term(%a: !luminal.term<f32, i>, %b: tensor<2xf32>) {
  // expected-error @+1 {{mixes tensors and terms}}
  %0 = luminal.add %a, %b : (!luminal.term<f32, i>, tensor<2xf32>) -> !luminal.term<f32, i>
  return
}

// -----

func.func @lost_digits(%a: !luminal.term<f32, i>, %b: !luminal.term<f32, i, j>) {
  // expected-error @+1 {{must give '!luminal.term<f32, i, j>'}}
  %0 = luminal.add %a, %b : (!luminal.term<f32, i>, !luminal.term<f32, i, j>) -> !luminal.term<f32, i>
  return
}

// -----

func.func @mod_of_masks(%a: tensor<2xi1>) {
  // expected-error @+1 {{needs floats or integers, not 'i1'}}
  %0 = luminal.mod %a, %a : tensor<2xi1>
  return
}

// -----

func.func @comparison(%a: tensor<2xf32>) {
  // expected-error @+1 {{must give 'tensor<2xi1>'}}
  %0 = luminal.less_than %a, %a : tensor<2xf32>
  return
}

// -----

func.func @cast_shape(%a: tensor<2xf32>) {
  // expected-error @+1 {{must give 'tensor<2xi32>'}}
  %0 = luminal.cast %a : tensor<2xf32> -> tensor<3xi32>
  return
}

// -----

func.func @arity(%a: tensor<2xf32>) {
  // expected-error @+1 {{pow takes 2 operands, not 1}}
  %0 = luminal.call pow(%a) : tensor<2xf32>
  return
}

// -----

func.func @no_operands() {
  // expected-error @+1 {{tanh takes 1 operand, not 0}}
  %0 = luminal.call tanh() : tensor<2xf32>
  return
}

// -----

func.func @condition(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs an i1 condition, not 'f32'}}
  %0 = luminal.call select(%a, %a, %a) : tensor<2xf32>
  return
}

// -----

func.func @quotient_of_floats(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs integers, not 'f32'}}
  %0 = luminal.call quotient(%a, %a) : tensor<2xf32>
  return
}

// -----

func.func @bits_of_floats(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs integers or i1, not 'f32'}}
  %0 = luminal.call xor(%a, %a) : tensor<2xf32>
  return
}

// -----

func.func @bitcast_width(%a: tensor<2xf32>) {
  // expected-error @+1 {{cannot bitcast 'f32' to 'i64' of another width}}
  %0 = luminal.call bitcast(%a) : (tensor<2xf32>) -> tensor<2xi64>
  return
}

// -----

func.func @no_dims(%a: tensor<2xf32>) {
  // expected-error @+1 {{of a tensor takes `dims` and nothing else}}
  %0 = luminal.sum_reduce %a : tensor<2xf32> -> tensor<f32>
  return
}

// -----

func.func @tensor_through(%a: tensor<2xf32>) {
  // expected-error @+1 {{of a tensor takes `dims` and nothing else}}
  %0 = luminal.sum_reduce %a dims [0] through : tensor<2xf32> -> tensor<f32>
  return
}

// -----

func.func @dims_order(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{needs `dims` that ascend from 0 and lie below the rank 2}}
  %0 = luminal.sum_reduce %a dims [1, 0] : tensor<2x3xf32> -> tensor<f32>
  return
}

// -----

func.func @dims_range(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{needs `dims` that ascend}}
  %0 = luminal.max_reduce %a dims [2] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @reduced_shape(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{must give 'tensor<3xf32>'}}
  %0 = luminal.max_reduce %a dims [0] : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----

func.func @term_dims(%a: !luminal.term<f32, i>) {
  // expected-error @+1 {{of a term takes digits in `over` and no `dims`}}
  %0 = luminal.sum_reduce %a dims [0] : !luminal.term<f32, i> -> !luminal.term<f32>
  return
}

// -----

func.func @two_axes(%a: !luminal.term<f32, i, j>) {
  // expected-error @+1 {{must be over consecutive digits of one axis}}
  %0 = luminal.sum_reduce %a over [i, j] : !luminal.term<f32, i, j> -> !luminal.term<f32>
  return
}

// -----

func.func @digit_gap(%a: !luminal.term<f32, i>) {
  // expected-error @+1 {{must be over consecutive digits of one axis}}
  %0 = luminal.sum_reduce %a over [i.0, i.2] : !luminal.term<f32, i> -> !luminal.term<f32>
  return
}

// -----

func.func @later_digit(%a: !luminal.term<f32, i>) {
  // expected-error @+1 {{varies along the later digit i.1}}
  %0 = luminal.sum_reduce %a over [i.0] : !luminal.term<f32, i> -> !luminal.term<f32>
  return
}

// -----

func.func @reduced_digits(%a: !luminal.term<f32, i>) {
  // expected-error @+1 {{must give '!luminal.term<f32, i.1>'}}
  %0 = luminal.sum_reduce %a over [i.2] : !luminal.term<f32, i> -> !luminal.term<f32>
  return
}

// -----

func.func @accumulator_tile(%a: !luminal.term<f32, i, j>) {
  // expected-error @+1 {{repeats the digit i.2}}
  %0 = luminal.sum_reduce %a over [j] tile [i.2, i.2 lanes] : !luminal.term<f32, i, j> -> !luminal.term<f32, i>
  return
}

// -----

func.func @buffer_tile(%a: !luminal.term<f32, i>) {
  // expected-error @+1 {{repeats the digit i.1}}
  %0 = luminal.contiguous %a tile [i, i.1] : !luminal.term<f32, i>
  return
}

// -----

func.func @tensor_memory(%a: tensor<2xf32>) {
  // expected-error @+1 {{of a tensor takes no tile and no memory}}
  %0 = luminal.contiguous %a in cache : tensor<2xf32>
  return
}

// -----

func.func @sparse() {
  // expected-error @+1 {{needs dense elements, a dense resource or a number}}
  %0 = luminal.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @iota_of_floats() {
  // expected-error @+1 {{needs integers, not 'f32'}}
  %0 = luminal.iota affine_map<(i) -> (i)> : tensor<2xf32>
  return
}

// -----

func.func @iota_results() {
  // expected-error @+1 {{needs a map with 1 result, not 2}}
  %0 = luminal.iota affine_map<(i) -> (i, i)> : tensor<2xi32>
  return
}

// -----

func.func @map_dimensions() {
  // expected-error @+1 {{needs index expressions of 1 dimensions and no symbols}}
  %0 = luminal.iota affine_map<(i, j) -> (i)> : tensor<2xi32>
  return
}

// -----

func.func @map_symbols() {
  // expected-error @+1 {{and no symbols}}
  %0 = luminal.iota affine_map<(i)[n] -> (i + n)> : tensor<2xi32>
  return
}

// -----

func.func @zero_divisor() {
  // expected-error @+1 {{divide it only by a positive one}}
  %0 = luminal.iota affine_map<(i) -> (i mod 0)> : tensor<2xi32>
  return
}

// -----

func.func @overflow() {
  // expected-error @+1 {{has an index that can pass the limit of 2^62}}
  %0 = luminal.iota affine_map<(i) -> (i * 100000000000000)> : tensor<100000xi64>
  return
}

// -----

func.func @view_results(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{needs a map with 2 results, not 1}}
  %0 = luminal.view %a affine_map<(i) -> (i)> : tensor<2x3xf32> -> tensor<2xf32>
  return
}

// -----

func.func @view_element(%a: tensor<2xf32>) {
  // expected-error @+1 {{mixes the element types}}
  %0 = luminal.view %a affine_map<(i) -> (i)> : tensor<2xf32> -> tensor<2xi32>
  return
}

// -----

func.func @fill_type(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs a fill that is a number of type 'f32'}}
  %0 = luminal.view %a affine_map<(i) -> (i)> fill(1.0 : f64) : tensor<2xf32> -> tensor<3xf32>
  return
}

// -----

func.func @valid_dimensions(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs index expressions of 1 dimensions}}
  %0 = luminal.view %a affine_map<(i) -> (i)> valid affine_set<(i, j) : (j >= 0)> : tensor<2xf32> -> tensor<2xf32>
  return
}

// -----

func.func @index_count(%a: tensor<2x3xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{needs one index for each dimension of}}
  %0 = luminal.gather %a[%b] : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @float_indices(%a: tensor<2xf32>) {
  // expected-error @+1 {{needs integer indices in the shape of}}
  %0 = luminal.gather %a[%a] : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_from_nothing(%a: tensor<0xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{cannot read from an empty tensor}}
  %0 = luminal.gather %a[%b] : (tensor<0xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @scatter_shape(%a: tensor<3xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{needs integer indices in the shape of 'tensor<3xf32>'}}
  %0 = luminal.scatter %a[%b] : (tensor<3xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @short_resource() {
  // expected-error @+1 {{has a resource of 4 bytes where its type takes 8}}
  %0 = luminal.constant dense_resource<short> : tensor<2xf32>
  return
}

{-# dialect_resources: { builtin: { short: "0x040000000000803F" } } #-}
