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

/// What the pass `convert-luminal-to-vector` does.
LogicalResult convertToVector(ModuleOp module, const Target &target);

} // namespace mlir::luminal

#endif
