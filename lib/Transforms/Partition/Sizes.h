// Finds the axes of which only a first part, known at run time, is needed.

#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_SIZES_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_SIZES_H

#include "AxisNaming.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// An element is needed only if `offset / stride % extent` is 0 or below
/// `size`. Without a size it must be 0.
struct Limit {
  int64_t stride, extent;
  Value size;
};

/// Walks a function backward, from what its callers need of its results.
class Demand {
public:
  LogicalResult startAt(func::FuncOp function);
  void needWhole(Value tensor) { need(tensor, {}); }
  /// Makes the region's axes dynamic where it can, once all users of `outputs`
  /// were seen. That may remove masks and add inputs.
  void bound(NamedRegion &named, ArrayRef<Value> outputs);

private:
  void need(Value tensor, ArrayRef<Limit> own);

  /// The limits that all users so far agree on.
  DenseMap<Value, SmallVector<Limit, 2>> limits;
};

/// Whether `value` is an argument of a function that can give a size.
bool isSize(Value value);

/// If `test` says that the position along an axis is below a loaded size, that
/// axis and the argument that holds the size.
std::optional<std::pair<unsigned, BlockArgument>> sizeTest(Value test);

} // namespace mlir::luminal

#endif
