// LLVM's part for a GPU.

#ifndef LUMINAL_LIB_TARGET_GPUBACKEND_H
#define LUMINAL_LIB_TARGET_GPUBACKEND_H

#include "Luminal/Target/GpuCode.h"

namespace mlir::luminal {

/// Loads what `emitGpuCode` needs, so that it can run on several threads.
void loadGpuTargetDialects(MLIRContext &context);

/// The code of the one `gpu.module` in `module`, whose kernels it consumes.
FailureOr<std::string> emitGpuCode(ModuleOp module, const Target &target,
                                   GpuFormat format);

} // namespace mlir::luminal

#endif
