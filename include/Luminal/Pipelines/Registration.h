#ifndef LUMINAL_PIPELINES_REGISTRATION_H
#define LUMINAL_PIPELINES_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::luminal {

/// Adds the `luminal` dialect and what its passes need.
void registerDialects(DialectRegistry &registry);

/// Registers every pass and pipeline by its command-line name.
void registerPasses();

} // namespace mlir::luminal

#endif
