// Results that take the place of arguments.

#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_UPDATES_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_UPDATES_H

#include "Luminal/Dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// Successive ops, of which only the last is used elsewhere. It gives a result,
/// and no later op reads the argument whose place that takes.
struct Update {
  Operation *first, *last;
  /// That argument, if the ops read it. They do only where they write.
  Value argument;
};

/// Moves and adds ops, so that each such result comes from an `Update`. Each
/// result must have an op of its own.
SmallVector<Update> isolateUpdates(func::FuncOp function);

} // namespace mlir::luminal

#endif
