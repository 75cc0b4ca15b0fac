// The largest activation of each row.
func.func @main(%x: tensor<4x65536xf32>) -> tensor<4xf32> {
  %activations = math.tanh %x : tensor<4x65536xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<4xf32>
  %largest = linalg.reduce { arith.maximumf } ins(%activations : tensor<4x65536xf32>)
                                              outs(%lowest : tensor<4xf32>) dimensions = [1]
  return %largest : tensor<4xf32>
}
