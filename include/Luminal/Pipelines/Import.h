#ifndef LUMINAL_PIPELINES_IMPORT_H
#define LUMINAL_PIPELINES_IMPORT_H

#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {

/// Adds to a module's pass manager everything from a frontend's output
/// (linalg-on-tensors or TOSA) to canonical tensor-level `luminal` ops, with
/// calls inlined and private functions gone. A module that is already
/// `luminal`, at any stage, keeps its meaning and its schedule.
void buildImportPipeline(OpPassManager &passes);

} // namespace mlir::luminal

#endif
