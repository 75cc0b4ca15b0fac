// Carries `luminal.stop_gradient` through the importer, which inlines calls.

#ifndef LUMINAL_PLUGINS_AUTODIFF_STOPS_H
#define LUMINAL_PLUGINS_AUTODIFF_STOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::luminal::autodiff {

/// Makes each function with that attribute pass its argument through integers,
/// which keep its bits and have no gradient.
LogicalResult encodeStops(ModuleOp module);
/// Turns those ops in `function` into calls again, which cost nothing.
void decodeStops(func::FuncOp function);

} // namespace mlir::luminal::autodiff

#endif
