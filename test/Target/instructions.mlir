// The instructions that each processor gets. None need be able to run here.
// RUN: luminal-runner %s --budget=0 --emit=asm --target=cpu:x86-64-v4 | FileCheck %s --check-prefix=AVX512
// RUN: luminal-runner %s --budget=0 --emit=asm --target=cpu:x86-64-v3 | FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm
// RUN: luminal-runner %s --budget=0 --emit=asm --target=cpu:aarch64 | FileCheck %s --check-prefix=NEON
// RUN: luminal-runner %s --budget=0 --emit=llvm --target=cpu:x86-64-v3 \
// RUN:   | FileCheck %s --check-prefix=LLVM --implicit-check-not=alloca --implicit-check-not=insertvalue
// RUN: luminal-runner %s --budget=0 --emit=asm --target=cpu:x86-64-v3 --function=unfused \
// RUN:   | FileCheck %s --check-prefix=UNFUSED --implicit-check-not=vfmadd

// AVX512-COUNT-8: vfmadd{{[0-9]+}}ps {{.*}}%zmm
// AVX2-COUNT-8: vfmadd{{[0-9]+}}ps {{.*}}%ymm
// NEON-COUNT-8: fmla v{{[0-9]+}}.4s

// Accumulators are in registers.
// LLVM: define internal void @kernel0(ptr noalias
// LLVM: phi <8 x float>
// LLVM: call <8 x float> @llvm.fma.v8f32
// LLVM: define void @luminal_run_main(ptr %0, ptr %1, ptr %2, ptr %3)
// LLVM: "prefer-vector-width"="256" "target-cpu"="x86-64-v3"
!t = tensor<192x192xf32>
func.func @main(%a: !t, %b: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
  return %c : !t
}

// Outside a sum, a product is rounded before it is added.
// UNFUSED: vmulps
// UNFUSED: vaddps
func.func @unfused(%a: !t, %b: !t) -> !t {
  %0 = luminal.mul %a, %b : !t
  %1 = luminal.add %0, %a : !t
  return %1 : !t
}

// A block of a transposed operand is loaded in vectors and shuffled.
// RUN: luminal-runner %s --budget=0 --emit=llvm --target=cpu:x86-64-v3 --function=transposed \
// RUN:   | FileCheck %s --check-prefix=TRANSPOSED --implicit-check-not="load float"
// TRANSPOSED-COUNT-8: load <8 x float>
// TRANSPOSED-COUNT-8: shufflevector <8 x float>
func.func @transposed(%a: !t) -> !t {
  %empty = tensor.empty() : !t
  %0 = linalg.transpose ins(%a : !t) outs(%empty : !t) permutation = [1, 0]
  return %0 : !t
}
