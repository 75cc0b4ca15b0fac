// What --emit writes for a GPU.

#ifndef LUMINAL_SESSION_GPUFILES_H
#define LUMINAL_SESSION_GPUFILES_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Session/Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::session {

struct GpuFiles {
  std::string code, plan, constants;
};

/// Refuses before the search what could not be written after it.
LogicalResult checkFormat(Emit format, const Target &target);

/// `format` suits `target`, and is not MLIR.
FailureOr<GpuFiles> generateGpuFiles(func::FuncOp function,
                                     const Target &target, Emit format);

} // namespace mlir::luminal::session

#endif
