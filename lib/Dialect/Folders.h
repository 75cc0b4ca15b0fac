// What the folders and the canonicalization patterns share.
//
// Only ops on tensors are simplified. Terms are rewritten by named rules, and
// once scheduled must stay as they are.

#ifndef LUMINAL_LIB_DIALECT_FOLDERS_H
#define LUMINAL_LIB_DIALECT_FOLDERS_H

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Scalar.h"

namespace mlir::luminal {

/// The most elements that a fold computes one by one.
constexpr int64_t kMaxFoldedElements = 256;

/// The one value of a constant tensor that has only one.
std::optional<Scalar> splatOf(Attribute constant);
std::optional<Scalar> splatOf(Value value);
/// A constant of all of `elements`, or a splat of the only one.
DenseElementsAttr denseOf(Type tensor, ArrayRef<Scalar> elements);
/// The elements of a dense constant that is small enough to fold.
std::optional<SmallVector<Scalar>> elementsOf(Attribute constant);
/// The constant that an op without elements gives, or null.
Attribute foldEmpty(Operation *op);

/// Whether the integer type `element` holds all of `range`.
bool holds(Type element, Interval range);
/// The value of an iota that does not wrap, or of an integer splat.
std::optional<Index> indexOf(Value value);
/// The map for a result of `type`, or null if it would be invalid or too long.
AffineMap toIndexMap(ArrayRef<Index> indices, RankedTensorType type);
/// What `map` gives at the subscripts of `view`, unless that could overflow.
std::optional<SmallVector<Index>> composeWithView(AffineMap map, ViewOp view);

} // namespace mlir::luminal

#endif
