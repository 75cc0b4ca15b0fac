// A kernel as scf loops around vector ops.

#ifndef LUMINAL_CONVERSION_KERNELTOVECTOR_H
#define LUMINAL_CONVERSION_KERNELTOVECTOR_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

struct CpuKernel {
  /// Takes a flat static memref for each input, one for the result, one of
  /// bytes for the calling thread's scratch (aligned to 64), and two indices.
  /// It runs the tasks from the first index up to the second.
  func::FuncOp function;
  int64_t tasks = 1;
  /// How many tasks a thread should take at once.
  int64_t grain = 1;
  int64_t scratchBytes = 0;
};

/// Emits `kernel` at the builder's position, in the func, scf, arith, math,
/// memref and vector dialects, and llvm for intrinsics. It loads them.
FailureOr<CpuKernel> lowerKernelToVector(OpBuilder &builder, KernelOp kernel,
                                         StringRef name, const Target &target);

} // namespace mlir::luminal

#endif
