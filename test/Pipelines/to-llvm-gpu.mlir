// RUN: luminal-opt %s --luminal-to-nvvm -o %t.mlir
// RUN: FileCheck %s < %t.mlir --check-prefixes=CHECK,NVVM --implicit-check-not=luminal. --implicit-check-not=unrealized
// RUN: luminal-opt %t.mlir | diff - %t.mlir
// RUN: luminal-opt %s --luminal-to-rocdl="target=rocm:gfx1100" | FileCheck %s --check-prefixes=CHECK,ROCDL

// Upstream's passes finish the job.
// RUN: mlir-opt %t.mlir --nvvm-attach-target="chip=sm_80 features=+ptx70" --gpu-module-to-binary=format=isa \
// RUN:   | FileCheck %s --check-prefix=STOCK
// STOCK: gpu.binary @kernels {{.*}}.entry kernel0

// RUN: not luminal-opt %s --luminal-to-nvvm="target=rocm:gfx942" 2>&1 | FileCheck %s --check-prefix=NOT-NVIDIA
// NOT-NVIDIA: error: target 'rocm:gfx942' takes rocdl, not nvvm
// RUN: not luminal-opt %s --luminal-to-rocdl="target=vulkan:h100" 2>&1 | FileCheck %s --check-prefix=NOT-AMD
// NOT-AMD: error: target 'vulkan:h100' takes spirv, not rocdl
// RUN: not luminal-opt %s --luminal-to-spirv="target=cuda:sm_80" 2>&1 | FileCheck %s --check-prefix=NOT-VULKAN
// NOT-VULKAN: error: target 'cuda:sm_80' takes nvvm, not spirv

// CHECK: llvm.func @kernel0(
// NVVM-SAME: nvvm.kernel
// ROCDL-SAME: rocdl.kernel
// CHECK: func.func @luminal_run_main(
// CHECK: gpu.launch_func @kernels::@kernel0 {{.*}} dynamic_shared_memory_size
!t = tensor<32x32xf32>
func.func @main(%a: !t, %b: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %c : !t
}
