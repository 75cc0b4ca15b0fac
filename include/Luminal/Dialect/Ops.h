#ifndef LUMINAL_DIALECT_OPS_H
#define LUMINAL_DIALECT_OPS_H

#include "Luminal/Dialect/Digits.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/RegionKindInterface.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Luminal/Dialect/Dialect.h.inc"
#include "Luminal/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Luminal/Dialect/Types.h.inc"

namespace mlir::luminal {

/// An op whose result at each point depends on its operands at that point.
template <typename Op>
struct Pointwise : OpTrait::TraitBase<Op, Pointwise> {};

/// `sum_reduce` or `max_reduce`.
template <typename Op>
struct Reduction : OpTrait::TraitBase<Op, Reduction> {};

/// The element type of a tensor or a term.
Type elementType(Value value);
/// The element type of a product, in which an `i1` operand is a mask.
Type productElementType(Value lhs, Value rhs);
/// The type of a pointwise result: the operands' shape, or all their digits.
Type pointwiseType(Type element, ValueRange operands);
Type reducedType(Type tensor, ArrayRef<int64_t> dims);
Type reducedType(Type term, TileAttr over);
/// A tensor type for elements, and a term type for a scalar.
Type constantType(TypedAttr value);

/// Whether `type` is a tensor of one `i32`, which can bound a loop.
bool isSizeTensor(Type type);
/// The argument of that type which `term` loads, or null.
BlockArgument loadedSize(Value term);

/// The digits that a term varies along.
inline DigitSet digitsOf(Value term) {
  return cast<TermType>(term.getType()).getDigits();
}
/// Index expressions of axes in the form that term ops hold them.
AffineMap subscriptMap(ArrayRef<AffineExpr> subscripts, MLIRContext *context);
/// The serial loops of `axis` from level `begin` up to `end`.
TileAttr serialTile(MLIRContext *context, unsigned axis, unsigned begin = 0,
                    unsigned end = kDigits);

} // namespace mlir::luminal

#define GET_OP_CLASSES
#include "Luminal/Dialect/Ops.h.inc"

namespace mlir::luminal {

/// What `sum_reduce` and `max_reduce` have in common.
class ReduceOp {
public:
  /// Null unless `op` is a reduction.
  explicit ReduceOp(Operation *op)
      : op(op && op->hasTrait<Reduction>() ? op : nullptr) {}
  explicit operator bool() const { return op; }
  Operation *operator->() const { return op; }

  bool isSum() const { return isa<SumReduceOp>(op); }
  Value getInput() const { return op->getOperand(0); }
  /// The scale of a repaired sum, or nothing.
  ValueRange getRepair() const { return op->getOperands().drop_front(); }
  DenseI64ArrayAttr getDims() const {
    return isSum() ? sum().getDimsAttr() : max().getDimsAttr();
  }
  TileAttr getOver() const {
    return isSum() ? sum().getOverAttr() : max().getOverAttr();
  }
  TileAttr getTile() const {
    return isSum() ? sum().getTileAttr() : max().getTileAttr();
  }
  std::optional<Memory> getMemory() const {
    return isSum() ? sum().getMemory() : max().getMemory();
  }
  bool getThrough() const {
    return isSum() ? sum().getThrough() : max().getThrough();
  }
  /// The axis that a reduction of a term runs along.
  unsigned getAxis() const { return getOver().getLoops().front().digit.axis; }

private:
  SumReduceOp sum() const { return cast<SumReduceOp>(op); }
  MaxReduceOp max() const { return cast<MaxReduceOp>(op); }
  Operation *op;
};

} // namespace mlir::luminal

#endif
