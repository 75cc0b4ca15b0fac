// The limits that make arithmetic on an op's index expressions safe.

#ifndef LUMINAL_LIB_DIALECT_INDEXBOUNDS_H
#define LUMINAL_LIB_DIALECT_INDEXBOUNDS_H

#include "mlir/IR/AffineExpr.h"

namespace mlir::luminal {

/// No value within an index expression may reach this magnitude.
constexpr double kMaxIndexMagnitude = 0x1p62;

/// A bound on the magnitude of `expr`, given one for each dimension. It
/// reaches the limit if that of any part does. `expr` satisfies `isIndexExpr`
/// and has no symbols.
double magnitudeBound(AffineExpr expr, ArrayRef<double> dimensions);

/// The bounds of dimensions that lie below `shape`.
SmallVector<double> dimensionBounds(ArrayRef<int64_t> shape);

/// Whether an op whose result has `shape` may hold `expr`.
bool isSafeIndexExpr(AffineExpr expr, ArrayRef<int64_t> shape);

} // namespace mlir::luminal

#endif
