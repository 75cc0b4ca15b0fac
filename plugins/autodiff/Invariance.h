// Finds the values that are only there for stability.

#ifndef LUMINAL_PLUGINS_AUTODIFF_INVARIANCE_H
#define LUMINAL_PLUGINS_AUTODIFF_INVARIANCE_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal::autodiff {

/// Whether `results` provably stay as they are when an element of `value`
/// moves, as a softmax does with its maximum. The gradient of `value` is then
/// zero, and nothing has to be kept to compute that. Only the `useful` values
/// lead to the results.
bool cancelsOut(Value value, const DenseSet<Value> &useful,
                ArrayRef<Value> results);

} // namespace mlir::luminal::autodiff

#endif
