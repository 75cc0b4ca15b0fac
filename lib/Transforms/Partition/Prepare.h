#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_PREPARE_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_PREPARE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal {

/// Rewrites what terms cannot say. Afterwards the function has no dead op, no
/// scatter, and no empty tensor but constants, and a `contiguous` stands
/// wherever a value must be computed only once.
LogicalResult prepareForPartition(func::FuncOp function);

} // namespace mlir::luminal

#endif
