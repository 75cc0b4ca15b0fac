// Each file beside this one is this program, as `--save` wrote it in that
// version of the format. They are never written again: every release must open
// them. It has a weight, and on a CPU its remainder calls the C library.
// Only v1-tensor-maps.luminal is another program: a product of two matrices of
// 512x512xbf16, for sm_90a.
func.func @main(%x: tensor<2x3xf32> {luminal.name = "x"}) -> tensor<2x4xf32> {
  %w = luminal.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0], [0.5, 0.25, -1.0]]> : tensor<4x3xf32>
  %a = luminal.view %x affine_map<(i, j, k) -> (i, k)> : tensor<2x3xf32> -> tensor<2x4x3xf32>
  %b = luminal.view %w affine_map<(i, j, k) -> (j, k)> : tensor<4x3xf32> -> tensor<2x4x3xf32>
  %products = luminal.mul %a, %b : tensor<2x4x3xf32>
  %sums = luminal.sum_reduce %products dims [2] : tensor<2x4x3xf32> -> tensor<2x4xf32>
  %seven = luminal.constant dense<7.0> : tensor<2x4xf32>
  %y = luminal.mod %sums, %seven : tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
