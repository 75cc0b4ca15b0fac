#ifndef LUMINAL_PIPELINES_CPU_H
#define LUMINAL_PIPELINES_CPU_H

#include "Luminal/Search/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {

/// Adds to a module's pass manager everything from a frontend's output to
/// kernels and their launch plan in the LLVM dialect.
void buildCpuPipeline(OpPassManager &passes, const ProfilePassOptions &options);

/// Registers it as `luminal-to-cpu`.
void registerCpuPipeline();

} // namespace mlir::luminal

#endif
