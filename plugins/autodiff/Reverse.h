// Reverse-mode differentiation of a block of ops on tensors.

#ifndef LUMINAL_PLUGINS_AUTODIFF_REVERSE_H
#define LUMINAL_PLUGINS_AUTODIFF_REVERSE_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal::autodiff {

/// The gradient of each of `inputs`, computed before the block's terminator.
/// `seeds` has the gradient of each of `results`, or is empty for all ones.
FailureOr<SmallVector<Value>> appendGradients(Block &block,
                                              ArrayRef<Value> inputs,
                                              ArrayRef<Value> results,
                                              ArrayRef<Value> seeds);

} // namespace mlir::luminal::autodiff

#endif
