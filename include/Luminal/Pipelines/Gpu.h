#ifndef LUMINAL_PIPELINES_GPU_H
#define LUMINAL_PIPELINES_GPU_H

#include "Luminal/Search/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {

/// Each adds to a module's pass manager everything from a frontend's output to
/// a `gpu.module` in the llvm dialect and the functions that launch its
/// kernels.
void buildNvvmPipeline(OpPassManager &passes,
                       const ProfilePassOptions &options);
void buildRocdlPipeline(OpPassManager &passes,
                        const ProfilePassOptions &options);

/// Registers them as `luminal-to-nvvm` and `luminal-to-rocdl`.
void registerGpuPipelines();

} // namespace mlir::luminal

#endif
