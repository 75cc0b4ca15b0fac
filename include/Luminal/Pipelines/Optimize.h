#ifndef LUMINAL_PIPELINES_OPTIMIZE_H
#define LUMINAL_PIPELINES_OPTIMIZE_H

#include "Luminal/Search/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {

/// Adds to a module's pass manager `luminal-optimize`, which replaces the
/// tensor ops that Luminal can express by calls of searched CPU kernels in
/// upstream dialects. See docs/mlir.md.
void buildOptimizePipeline(OpPassManager &passes,
                           const ProfilePassOptions &options);

/// Registers it by that name.
void registerOptimizePipeline();

} // namespace mlir::luminal

#endif
