#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_BYTES_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_BYTES_H

#include "Luminal/Dialect/Elements.h"
#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

inline double elementsOf(Value tensor) {
  return static_cast<double>(
      cast<ShapedType>(tensor.getType()).getNumElements());
}

inline double bytesOf(Value tensor) {
  return elementsOf(tensor) *
         static_cast<double>(elementBytes(elementType(tensor)));
}

/// The tensor whose memory `value` reads.
inline Value behindViews(Value value) {
  while (auto view = value.getDefiningOp<ViewOp>())
    value = view.getInput();
  return value;
}

} // namespace mlir::luminal

#endif
