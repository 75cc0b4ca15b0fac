// Constraints that several kinds of op have.

#ifndef LUMINAL_LIB_DIALECT_VERIFIERS_H
#define LUMINAL_LIB_DIALECT_VERIFIERS_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

/// The dialect's limits on the types of operands and results.
LogicalResult verifyTypes(Operation *op);
LogicalResult verifyResultType(Operation *op, Type expected);
/// `tile` may be null.
LogicalResult verifyTile(Operation *op, TileAttr tile);
LogicalResult verifyRepair(Operation *op, bool isSum, ValueRange repair);

} // namespace mlir::luminal

#endif
