// The bounder visits a function's ops in order, and rewrites each to act on
// tensors that are stored at the greatest size that they can have.
//
// In every call that meets the conditions, the live part of each tensor is what
// the original function computes, whatever lies in the padding.

#ifndef LUMINAL_LIB_CONVERSION_BOUNDDIMENSIONS_BOUNDER_H
#define LUMINAL_LIB_CONVERSION_BOUNDDIMENSIONS_BOUNDER_H

#include "../LinalgToLuminal/Importer.h"
#include "Luminal/Conversion/BoundDimensions.h"
#include "Size.h"

namespace mlir::luminal::bounding {

using importing::refuse;
using Shape = SmallVector<Size>;
using Values = SmallVector<Value>;

/// What a call must meet for an op to be defined: `excess` is not negative.
struct Condition {
  Size excess;
  std::string message;
};

/// An op needs a dimension to equal another one, or else the size `fixed`.
struct Equation {
  unsigned dimension;
  std::optional<unsigned> other;
  int64_t fixed = 0;
};

class Bounder {
public:
  /// Callees are looked up from `scope`. With `equations`, it collects those
  /// and checks no condition, so the function is good for nothing afterwards.
  Bounder(func::FuncOp function, Operation *scope,
          std::vector<Equation> *equations = nullptr);

  FailureOr<BoundedSignature> run(const Dimensions &dimensions,
                                  const SizeRanges &ranges);

  SizeTable sizes;
  /// It inserts before the op that is being visited.
  ImplicitLocOpBuilder builder;
  /// The integers that follow from the dimensions. An `i1` is 0 or 1.
  DenseMap<Value, Size> numbers;
  /// For the index of a loop, the size that it stays below.
  DenseMap<Value, Size> indices;
  /// The size of each loop of the innermost `linalg` op.
  Shape loops;

  LogicalResult visit(Block &block);
  LogicalResult visitRegions(Operation *op);

  /// Empty for a scalar.
  Shape shapeOf(Value value) const;
  std::optional<Size> numberOf(OpFoldResult value) const;
  /// Fails if one depends on data.
  FailureOr<Shape> numbersOf(Operation *op, ArrayRef<OpFoldResult> values);
  /// The extent at which an axis of this size is stored.
  int64_t extentOf(const Size &size) const;
  /// For each size the position of the argument that holds it, or -1 if it is
  /// constant.
  DenseI64ArrayAttr liveAttr(ArrayRef<Size> shape);
  /// An `index` that holds `size`, which must fit in an `i32`.
  Value indexOf(const Size &size);

  /// `a >= b` is proven, or left for each call to check, or an error. `what`
  /// continues the sentence "it needs".
  LogicalResult requireAtLeast(Operation *op, const Size &a, const Size &b,
                               const Twine &what);
  LogicalResult requireEqual(Operation *op, const Size &a, const Size &b);
  /// Notes that the two are equal in every valid call.
  void noteEqual(const Size &a, const Size &b);
  /// Requires a tensor of `shape` to be one that can be stored.
  LogicalResult requireShape(Operation *op, ArrayRef<Size> shape);

  /// Gives `value` this shape, and the type that stores it.
  void setShape(Value value, ArrayRef<Size> shape);
  /// `tensor` as one of `shape`, which `op` needs it to have.
  FailureOr<Value> conform(Operation *op, Value tensor, ArrayRef<Size> shape);
  LogicalResult conform(OpOperand &operand, ArrayRef<Size> shape);
  /// Replaces the results of `op`, whose types may fix some sizes.
  LogicalResult replace(Operation *op, ValueRange values);
  /// The tensor that has `body` of the indices at each position.
  Value generate(ArrayRef<Size> shape, Type element,
                 function_ref<Value(Values)> body);
  Value extract(Value tensor, ValueRange subscripts);
  /// `subscript`, but no more than the last live position of an axis.
  Value clamp(Value subscript, const Size &size);

private:
  LogicalResult visit(Operation *op);
  LogicalResult visitElementwise(Operation *op);
  LogicalResult visitOther(Operation *op);
  LogicalResult inlineCall(func::CallOp call);
  LogicalResult inlineBlock(Operation *op, Block &block);
  LogicalResult visitBranches(Operation *op);
  LogicalResult visitLoop(Operation *op);
  LogicalResult bindArguments(const Dimensions &dimensions,
                              const SizeRanges &ranges);
  int64_t argumentFor(const Size &size);
  void removeUnused();
  BoundedSignature finish();

  func::FuncOp function;
  Operation *scope;
  std::vector<Equation> *equations;
  unsigned firstSize;
  /// The tensors that have a size which varies.
  DenseMap<Value, Shape> shapes;
  /// What each argument from `firstSize` on holds.
  Shape sizeArguments;
  std::vector<Condition> conditions;
  /// They are erased last, so that no key of a map is freed and used again.
  SmallVector<Operation *> replaced;
  unsigned depth = 0;
  int64_t opsLeft = importing::kMaxAddedOps;
};

/// Each gives nothing for an op that is not its own.
std::optional<LogicalResult> boundNumberOp(Bounder &bounder, Operation *op);
std::optional<LogicalResult> boundTensorOp(Bounder &bounder, Operation *op);
std::optional<LogicalResult> boundLinalgOp(Bounder &bounder, Operation *op);

/// Empty if it divides by what may not be positive.
std::optional<Size> evaluate(SizeTable &sizes, AffineExpr expr, unsigned dims,
                             ArrayRef<Size> operands);

/// Whether `type` is a tensor that has a `?` or no rank.
inline bool isDynamic(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

} // namespace mlir::luminal::bounding

#endif
