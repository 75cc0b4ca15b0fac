// What --emit writes for a GPU.

#ifndef LUMINAL_RUNNER_GPUFILES_H
#define LUMINAL_RUNNER_GPUFILES_H

#include "Luminal/Dialect/Target.h"
#include "Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::runner {

struct GpuFiles {
  std::string code, plan, constants;
};

/// Refuses before the search what could not be written after it.
LogicalResult checkFormat(Emit format, const Target &target);

/// `format` suits `target`, and is not MLIR.
FailureOr<GpuFiles> generateGpuFiles(func::FuncOp function,
                                     const Target &target, Emit format);

} // namespace mlir::luminal::runner

#endif
