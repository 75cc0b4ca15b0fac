#ifndef LUMINAL_CONVERSION_LUMINALTOVECTOR_H
#define LUMINAL_CONVERSION_LUMINALTOVECTOR_H

#include "Luminal/Conversion/KernelToVector.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::luminal {

/// Adds the dialects that the functions below emit.
void registerVectorLevelDialects(DialectRegistry &registry);

/// `lowerKernelToVector` at the end of `module`, as a private function whose
/// buffers are known not to overlap.
FailureOr<CpuKernel> appendCpuKernel(ModuleOp module, KernelOp kernel,
                                     StringRef name, const Target &target);

/// What the pass `convert-luminal-to-vector` does. With `inParallel`, a launch
/// is an `scf.parallel` with a step for each core that the kernel can use.
LogicalResult convertToVector(ModuleOp module, const Target &target,
                              bool inParallel = false);

} // namespace mlir::luminal

#endif
