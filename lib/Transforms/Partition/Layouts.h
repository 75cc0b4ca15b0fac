// The order in which a function's intermediates keep their dimensions.

#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_LAYOUTS_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_LAYOUTS_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

class Layouts {
public:
  /// Every tensor is row-major.
  Layouts() = default;
  /// An intermediate that is multiplied with constants and summed, at once or
  /// after more work, has the longest dimension of that sum innermost. Such a
  /// sum can then read it in a row, and the one before it can write whole
  /// vectors.
  Layouts(Block &body, function_ref<bool(Value)> isConstant);

  /// The dimensions of `value`, outermost first.
  SmallVector<unsigned> orderOf(Value value) const;
  /// The type of a row-major tensor that holds `value` in that order.
  RankedTensorType typeOf(Value value) const;

  template <typename T>
  SmallVector<T> arrange(Value value, const SmallVector<T> &dims) const {
    return llvm::map_to_vector(orderOf(value),
                               [&](unsigned dim) { return dims[dim]; });
  }

private:
  DenseMap<Value, unsigned> innermost;
};

} // namespace mlir::luminal

#endif
