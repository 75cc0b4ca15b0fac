// RUN: luminal-opt --convert-linalg-to-luminal --split-input-file --verify-diagnostics %s

// expected-error @+1 {{has a dynamic size, and 'arg1.1' has no bound}}
func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %y: tensor<2x?xf32>) {
  return
}

// -----

// expected-error @+1 {{luminal.bound of argument 0 must be an integer from 1 to 2147483647}}
func.func @main(%x: tensor<?xf32> {luminal.bound = 0}) {
  return
}

// -----

// expected-error @+1 {{or an array with one for each '?' or for each axis}}
func.func @main(%x: tensor<?xf32> {luminal.bound = [2, 3]}) {
  return
}

// -----

// expected-error @+1 {{argument 0 is a parameter, so it cannot have a '?'}}
func.func @main(%x: tensor<?xf32> {luminal.parameter = "w"}) {
  return
}

// -----

// expected-error @+1 {{argument 1 has no rank}}
func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %y: tensor<*xf32>) {
  return
}

// -----

// expected-error @+1 {{a function with a '?' cannot have luminal.updates}}
func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) -> (tensor<?xf32> {luminal.updates = 0}) {
  return %x : tensor<?xf32>
}

// -----

// expected-error @+1 {{cannot convert 'func.func': it has no body, or branches between blocks}}
func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  cf.br ^end
^end:
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %n: index) {
  // expected-error @+1 {{cannot convert 'tensor.empty': it has a dynamic size that does not follow from the arguments' dimensions}}
  %y = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %axis: index) {
  // expected-error @+1 {{cannot convert 'tensor.dim': its dimension is dynamic or out of range}}
  %n = tensor.dim %x, %axis : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %shape: tensor<2xindex>) {
  // expected-error @+1 {{cannot convert 'tensor.reshape': its shape is neither a constant nor a 'tensor.from_elements'}}
  %y = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  // expected-error @+1 {{cannot convert 'tensor.extract_slice': it needs its slice of 2 from 7 to lie within arg0.0}}
  %y = tensor.extract_slice %x[7] [2] [1] : tensor<?xf32> to tensor<2xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %y: tensor<2xf32>, %step: index) {
  // expected-error @+1 {{cannot convert 'tensor.insert_slice': its strides are not positive constants}}
  %z = tensor.insert_slice %y into %x[0] [2] [%step] : tensor<2xf32> into tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %negative = arith.subi %c0, %n : index
  // expected-error @+1 {{cannot convert 'tensor.empty': it needs the size -arg0.0 to be 0 or more}}
  %y = tensor.empty(%negative) : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?x?xf32> {luminal.bound = 65536}) {
  // expected-error @+1 {{cannot convert 'tensor.collapse_shape': its size arg0.0 * arg0.1 may be beyond 2^31 - 1}}
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %one: tensor<1xf32>) {
  %longer = tensor.concat dim(0) %x, %one : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
  // expected-error @+1 {{cannot convert 'arith.addf': it needs the sizes arg0.0 and arg0.0 + 1 to be equal}}
  %y = arith.addf %x, %longer : tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %c8 = arith.constant 8 : index
  %long = arith.cmpi sgt, %n, %c8 : index
  // expected-error @+1 {{cannot convert 'cf.assert': it needs other sizes: too short}}
  cf.assert %long, "too short"
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %w: tensor<3xf32>, %start: tensor<7xf32>) {
  // expected-error @+1 {{cannot convert 'linalg.conv_1d': it needs the subscript 8 to be below arg0.0}}
  %y = linalg.conv_1d ins(%x, %w : tensor<?xf32>, tensor<3xf32>) outs(%start : tensor<7xf32>) -> tensor<7xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}, %at: tensor<2x1xindex>) {
  // expected-error @+1 {{cannot convert 'tensor.gather': it is not supported with a dynamic dimension}}
  %y = tensor.gather %x[%at] gather_dims([0]) : (tensor<?xf32>, tensor<2x1xindex>) -> tensor<2x1xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  // expected-error @+1 {{cannot convert 'func.call': @main calls itself}}
  func.call @main(%x) : (tensor<?xf32>) -> ()
  return
}

// -----

func.func private @again(%x: tensor<?xf32>) {
  // expected-error @+1 {{calls and regions nest deeper than the limit of 256}}
  func.call @again(%x) : (tensor<?xf32>) -> ()
  return
}
func.func @main(%x: tensor<?xf32> {luminal.bound = 8}) {
  func.call @again(%x) : (tensor<?xf32>) -> ()
  return
}

// -----

func.func @main(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{luminal.live must have, for each loop, -1 or the position of an argument that is one i32}}
  %y = linalg.dot {luminal.live = array<i64: 0>} ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%start : tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
