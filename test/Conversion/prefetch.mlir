// RUN: luminal-runner %s --target=cpu:x86-64-v3 --budget=0 --no-cache --emit=llvm -o - | FileCheck %s
// RUN: luminal-runner %s --target=cpu:x86-64-v3 --budget=0 --no-cache --emit=llvm -o - --disable-rule=prefetch-lines \
// RUN:   | FileCheck %s --check-prefix=OFF

// The weights are fetched to be read, and the result's tile to be written.
// CHECK-DAG: call void @llvm.prefetch{{.*}}, i32 0, i32 2, i32 1)
// CHECK-DAG: call void @llvm.prefetch{{.*}}, i32 1, i32 2, i32 1)
// OFF-NOT: llvm.prefetch
func.func @main(%x: tensor<48x256xf32>, %w: tensor<256x1024xf32> {luminal.parameter = "w"}) -> tensor<48x1024xf32> {
  %zero = arith.constant dense<0.0> : tensor<48x1024xf32>
  %y = linalg.matmul ins(%x, %w : tensor<48x256xf32>, tensor<256x1024xf32>) outs(%zero : tensor<48x1024xf32>) -> tensor<48x1024xf32>
  return %y : tensor<48x1024xf32>
}
