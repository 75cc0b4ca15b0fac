// Tensors whose views are still pending, and the builder that computes on them.

#ifndef LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_ARRAY_H
#define LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_ARRAY_H

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::luminal::importing {

/// The dialect's limit on a tensor, which keeps any `Index` from overflowing.
constexpr int64_t kMaxElements = int64_t(1) << 40;

/// What the importer knows of a tensor: it is one constant, an index expression
/// of the position, or a `luminal` tensor read through a map that stays in
/// range. A scalar has rank 0, or the shape of the loops around it.
struct Array {
  RankedTensorType type;
  /// Every element, or null. An array without elements is always constant.
  TypedAttr constant;
  /// The tensor that is read, or null. It may hold `i32` for an `i64` array.
  Value source;
  /// The subscripts of `source`, or else the index expression.
  AffineMap map;

  Type element() const { return type.getElementType(); }
  ArrayRef<int64_t> shape() const { return type.getShape(); }
  unsigned rank() const { return type.getRank(); }
  bool empty() const { return llvm::is_contained(shape(), 0); }
  bool isFloat() const { return isa<FloatType>(element()); }
  bool isBool() const { return element().isInteger(1); }
  bool isSigned() const { return element().isSignlessInteger() && !isBool(); }
  unsigned width() const { return element().getIntOrFloatBitWidth(); }
  bool operator==(const Array &) const = default;

  /// The value of a constant integer. A true `i1` is 1.
  std::optional<int64_t> asInteger() const;
  std::optional<double> asFloat() const;
  /// The value of a signed integer that depends on the position alone.
  std::optional<Index> asIndex() const;
  /// The dimensions that the elements may vary along.
  llvm::SmallBitVector varying() const;

  static Array splat(ArrayRef<int64_t> shape, TypedAttr value);
  static Array zeros(ArrayRef<int64_t> shape, Type element);
  /// `index` must fit in `element`.
  static Array iota(ArrayRef<int64_t> shape, const Index &index, Type element);
  static Array of(Value tensor);
  /// A constant of rank 0 and this array's element type.
  Array number(double value) const;
  Array integer(int64_t value) const;
};

using Arrays = SmallVector<Array, 2>;

/// The associative operations. `Max` propagates NaN.
enum class Combiner : uint8_t { Add, Mul, Max, And, Or, Xor };

/// The constant that `combiner` ignores.
Array identity(Combiner combiner, Type element);
/// Whether every integer of `range` is a value of the signed `element`.
bool fits(Interval range, Type element);
/// The position along each dimension.
SmallVector<Index> positions(ArrayRef<int64_t> shape);
/// Whether the extents are known and their product is within `kMaxElements`.
bool isSupportedShape(ArrayRef<int64_t> shape);

/// Appends `luminal` ops to a block, each distinct op once. Operations follow
/// the dialect's semantics, and broadcast operands of rank 0.
class ArrayBuilder {
public:
  explicit ArrayBuilder(Block &block, Location loc);

  /// The location of the ops that are created from now on.
  Location loc;

  /// A tensor that holds `array`.
  Value materialize(const Array &array);
  /// Appends a copy of a `luminal` op with other operands.
  Operation *clone(Operation *op, ArrayRef<Array> operands);
  Array elements(ElementsAttr value);
  /// An `i64` array of `index`, which stands for the `index` type too.
  Array iota(ArrayRef<int64_t> shape, const Index &index);
  Array position(ArrayRef<int64_t> shape, unsigned dim);

  // Moving elements: Array.cpp and Movement.cpp.

  /// `array` at `subscripts`. Where they are out of range the value is unknown.
  Array read(const Array &array, ArrayRef<int64_t> shape,
             ArrayRef<Index> subscripts);
  /// Like `read`, for subscripts that are computed.
  Array gather(const Array &array, ArrayRef<Array> subscripts);
  /// Zeros of `shape`, to which each element is added at its `subscripts`.
  Array scatter(const Array &array, ArrayRef<Array> subscripts,
                ArrayRef<int64_t> shape);
  /// `array` repeated to `shape`, if its rank is 0.
  Array broadcast(const Array &array, ArrayRef<int64_t> shape);
  Array reshape(const Array &array, ArrayRef<int64_t> shape);
  /// `background` with element i of `array` at `offsets + i * strides`, where
  /// that is in range. Strides are positive.
  Array insert(const Array &array, const Array &background,
               ArrayRef<Array> offsets, ArrayRef<int64_t> strides);
  Array concatenate(ArrayRef<Array> parts, unsigned dim);
  /// `array`, computed once, so that all its readers see the same bits.
  Array stored(const Array &array);
  /// A copy of `array` about which the builder knows nothing.
  Array unknown(const Array &array);

  // Arithmetic: Pointwise.cpp.

  /// Bounds on the elements of a signed array.
  Interval range(const Array &array) const;
  Array convert(const Array &array, Type element);
  Array bitcast(const Array &array, Type element);
  Array call(Function function, ArrayRef<Array> operands);
  /// One of the five unary ops of the dialect.
  template <typename Op>
  Array unary(const Array &array) {
    return pointwise(array, [&](ValueRange inputs) {
      return Op::create(builder, loc, inputs[0]);
    });
  }
  Array add(const Array &a, const Array &b);
  Array sub(const Array &a, const Array &b);
  Array mul(const Array &a, const Array &b);
  /// The quotient and the remainder of a division that rounds toward zero.
  Array quotient(const Array &a, const Array &b);
  Array mod(const Array &a, const Array &b);
  Array floorDiv(const Array &a, const Array &b);
  Array floorMod(const Array &a, const Array &b);
  Array ceilDiv(const Array &a, const Array &b);
  Array max(const Array &a, const Array &b);
  Array min(const Array &a, const Array &b);
  Array less(const Array &a, const Array &b);
  Array lessEqual(const Array &a, const Array &b);
  Array equal(const Array &a, const Array &b);
  Array isNaN(const Array &array);
  Array select(const Array &condition, const Array &a, const Array &b);
  Array bitNot(const Array &array);
  Array bitAnd(const Array &a, const Array &b);
  Array bitOr(const Array &a, const Array &b);
  Array combine(Combiner combiner, const Array &a, const Array &b);
  /// `expr` of `i64` dimensions, which `operands` list before the symbols.
  Array evaluate(AffineExpr expr, unsigned dims, ArrayRef<Array> operands);

  // Reductions: Reduce.cpp.

  /// `array` combined along `dims`, and repeated along them to the same shape.
  Array reduce(Combiner combiner, const Array &array,
               const llvm::SmallBitVector &dims);

private:
  struct SameOp : DenseMapInfo<Operation *> {
    static unsigned getHashValue(Operation *op);
    static bool isEqual(Operation *a, Operation *b);
  };
  using Create = function_ref<Operation *(ValueRange)>;

  /// The result of `op`, or of an earlier op like it, which replaces it.
  Value intern(Operation *op);
  Value view(Value source, ArrayRef<int64_t> shape, ArrayRef<Index> subscripts,
             IntegerSet valid = {}, TypedAttr fill = {});
  /// A tensor of the dimensions `dims` of `array`, which varies along no other.
  Value materialize(const Array &array, const llvm::SmallBitVector &dims);
  /// The inverse: `tensor` gives the dimensions `dims` of `shape`.
  Array spread(Value tensor, ArrayRef<int64_t> shape,
               const llvm::SmallBitVector &dims);
  /// Applies an op to as few elements as the operands allow.
  Array pointwise(ArrayRef<Array> operands, Create create);
  Array foldOrIntern(Operation *op);
  /// Like `pointwise`, in `i32` if that holds the operands and `bounds`.
  Array bounded(ArrayRef<Array> operands, std::optional<Interval> bounds,
                Create create);
  template <typename Op>
  Array bounded(const Array &a, const Array &b, std::optional<Interval> bounds);
  Array bounded(Function function, ArrayRef<Array> operands,
                std::optional<Interval> bounds);
  /// `array` as `i32` if that costs no op, and otherwise unchanged.
  Array narrowed(const Array &array) const;
  Array reduceInRounds(Combiner combiner, Value tensor, ArrayRef<int64_t> dims);

  OpBuilder builder;
  DenseSet<Operation *, SameOp> ops;
  DenseMap<Value, Interval> ranges;
};

/// The shape of the operands that are not of rank 0.
ArrayRef<int64_t> commonShape(ArrayRef<Array> operands);

} // namespace mlir::luminal::importing

#endif
