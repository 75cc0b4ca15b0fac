#ifndef LUMINAL_CONVERSION_LINALGTOLUMINAL_H
#define LUMINAL_CONVERSION_LINALGTOLUMINAL_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/IR/Operation.h"

namespace mlir::luminal {

/// Adds the dialects that frontends write, so that their modules parse.
void registerFrontendDialects(DialectRegistry &registry);

/// Whether `op` is of the stand-ins for `stablehlo` and `tm_tensor`.
bool isFrontendLeftover(Operation *op);

/// The first step of `--convert-linalg-to-luminal`, for use outside a pass.
LogicalResult lowerTosa(ModuleOp module);

} // namespace mlir::luminal

#endif
