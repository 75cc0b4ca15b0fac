// 2 * a @ b, with sizes that no tile divides.
func.func @main(%a: tensor<46x67xf32>, %b: tensor<67x53xf32>) -> tensor<46x53xf32> {
  %left = luminal.view %a affine_map<(i, j, k) -> (i, k)> : tensor<46x67xf32> -> tensor<46x53x67xf32>
  %right = luminal.view %b affine_map<(i, j, k) -> (k, j)> : tensor<67x53xf32> -> tensor<46x53x67xf32>
  %products = luminal.mul %left, %right : tensor<46x53x67xf32>
  %sums = luminal.sum_reduce %products dims [2] : tensor<46x53x67xf32> -> tensor<46x53xf32>
  %two = luminal.constant dense<2.0> : tensor<46x53xf32>
  %result = luminal.mul %sums, %two : tensor<46x53xf32>
  return %result : tensor<46x53xf32>
}
