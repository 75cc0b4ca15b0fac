// The gradients of the ops that move elements, which are their transposes.

#ifndef LUMINAL_PLUGINS_AUTODIFF_TRANSPOSES_H
#define LUMINAL_PLUGINS_AUTODIFF_TRANSPOSES_H

#include "Tensor.h"

namespace mlir::luminal::autodiff {

/// Each gives the gradient of the op's input from that of its result. Neither
/// is empty.
Tensor transpose(ViewOp view, const Tensor &gradient);
Tensor transpose(GatherOp gather, const Tensor &gradient);
Tensor transpose(ScatterOp scatter, const Tensor &gradient);

} // namespace mlir::luminal::autodiff

#endif
