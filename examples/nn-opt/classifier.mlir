func.func @classify(%x: tensor<2x3xf32>) -> tensor<2x4xf32> {
  %weights = arith.constant dense<[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.5, 0.5, 0.5]]> : tensor<4x3xf32>
  %scores = nn.linear %x, %weights : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  %chances = nn.softmax %scores : tensor<2x4xf32>
  return %chances : tensor<2x4xf32>
}
