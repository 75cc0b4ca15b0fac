// Arithmetic on arrays. Integers that depend on the position alone stay index
// expressions, and the others carry bounds, which decide comparisons and let
// `i64` be computed in `i32`.

#include "Array.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

using Bounds = std::optional<Interval>;

/// Index arithmetic nested deeper than this is computed by ordinary ops.
constexpr int kMaxIndexNodes = 64;

/// Whether an op on the operands' own tensors is no more work than one on the
/// `points` that the operands vary over. All must read them in the same way.
static bool cheaperOnSources(ArrayRef<Array> operands, const Array &model,
                             int64_t points) {
  auto type = cast<ShapedType>(model.source.getType());
  bool alike = llvm::all_of(operands, [&](const Array &operand) {
    return operand.constant ||
           (operand.source && operand.map == model.map &&
            cast<ShapedType>(operand.source.getType()).getShape() ==
                type.getShape());
  });
  bool permutes = model.map.isProjectedPermutation(/*allowZeroInResults=*/true);
  return alike && type.getNumElements() <= points - (permutes ? 0 : 1);
}

Array ArrayBuilder::foldOrIntern(Operation *op) {
  SmallVector<OpFoldResult> folded;
  bool constant = llvm::all_of(op->getOperands(), [](Value operand) {
    return cast<ShapedType>(operand.getType()).getRank() == 0 &&
           operand.getDefiningOp<ConstantOp>();
  });
  if (constant && succeeded(op->fold(folded)) && !folded.empty()) {
    auto value = dyn_cast<Attribute>(folded.front());
    if (!value)
      matchPattern(cast<Value>(folded.front()), m_Constant(&value));
    if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value)) {
      op->erase();
      return elements(dense);
    }
  }
  return Array::of(intern(op));
}

Array ArrayBuilder::pointwise(ArrayRef<Array> scalars, Create create) {
  ArrayRef<int64_t> shape = commonShape(scalars);
  SmallVector<Array, 3> operands;
  SmallBitVector dims(shape.size());
  for (const Array &scalar : scalars) {
    operands.push_back(broadcast(scalar, shape));
    dims |= operands.back().varying();
  }
  int64_t points = 1;
  SmallVector<Index> subscripts;
  for (unsigned dim : dims.set_bits()) {
    points *= shape[dim];
    subscripts.push_back(Index::variable(dim, shape[dim]));
  }

  SmallVector<Value, 3> inputs;
  const Array *model = llvm::find_if(
      operands, [](const Array &operand) { return bool(operand.source); });
  if (model == operands.end() || !cheaperOnSources(operands, *model, points)) {
    for (const Array &operand : operands)
      inputs.push_back(materialize(operand, dims));
    return read(foldOrIntern(create(inputs)), shape, subscripts);
  }
  Array whole = Array::of(model->source);
  for (const Array &operand : operands)
    inputs.push_back(
        materialize({whole.type.clone(operand.element()), operand.constant,
                     operand.source, whole.map}));
  Value result = intern(create(inputs));
  return {model->type.clone(model->shape(), elementType(result)), nullptr,
          result, model->map};
}

Interval ArrayBuilder::range(const Array &array) const {
  if (std::optional<int64_t> value = array.asInteger())
    return {*value, *value};
  if (std::optional<Index> index = array.asIndex())
    return index->range();
  if (auto known = ranges.find(array.source); known != ranges.end())
    return known->second;
  unsigned width = elementType(array.source).getIntOrFloatBitWidth();
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

/// The same integers in another type, which must hold them.
static Array retyped(Array array, Type element) {
  if (std::optional<int64_t> value = array.asInteger())
    array.constant = Array::zeros({}, element).integer(*value).constant;
  array.type = array.type.clone(element);
  return array;
}

Array ArrayBuilder::narrowed(const Array &array) const {
  Type narrow = IntegerType::get(builder.getContext(), 32);
  if (!array.element().isSignlessInteger(64))
    return array;
  bool free = array.source ? elementType(array.source) == narrow
                           : fits(range(array), narrow);
  return free ? retyped(array, narrow) : array;
}

Array ArrayBuilder::bounded(ArrayRef<Array> operands, Bounds bounds,
                            Create create) {
  auto narrow = llvm::map_to_vector<3>(
      operands, [&](const Array &operand) { return narrowed(operand); });
  bool narrows =
      bounds && fits(*bounds, builder.getI32Type()) &&
      llvm::all_of(narrow, [](const Array &a) { return a.width() <= 32; });
  Array result = pointwise(narrows ? narrow : operands, create);
  if (!result.isSigned())
    return result;
  if (bounds && result.source && fits(*bounds, result.element()))
    ranges[result.source] = *bounds;
  return retyped(result, operands.back().element());
}

template <typename Op>
Array ArrayBuilder::bounded(const Array &a, const Array &b, Bounds bounds) {
  return bounded({a, b}, bounds, [&](ValueRange inputs) {
    return Op::create(builder, loc, inputs[0], inputs[1]);
  });
}

Array ArrayBuilder::bounded(Function function, ArrayRef<Array> operands,
                            Bounds bounds) {
  return bounded(operands, bounds, [&](ValueRange inputs) {
    return CallOp::create(builder, loc, function, inputs);
  });
}

Array ArrayBuilder::call(Function function, ArrayRef<Array> operands) {
  return bounded(function, operands, std::nullopt);
}

/// The operand of the cast that made `array`, read as `array` reads its result.
static std::optional<Array> beforeCast(const Array &array) {
  auto cast = array.source ? array.source.getDefiningOp<CastOp>() : nullptr;
  if (!cast || elementType(array.source) != array.element())
    return std::nullopt;
  return Array{array.type.clone(array.shape(), elementType(cast.getInput())),
               nullptr, cast.getInput(), array.map};
}

Array ArrayBuilder::convert(const Array &wide, Type element) {
  if (wide.element() == element)
    return wide;
  Array array = narrowed(wide);
  bool toSigned = element.isSignlessInteger() && !element.isInteger(1);
  if (array.element() == element ||
      (array.isSigned() && toSigned &&
       (array.source ? array.width() == 32 && element.isInteger(64)
                     : array.constant || fits(range(array), element))))
    return retyped(array, element);
  if (std::optional<Array> before = beforeCast(array))
    if (before->element() == element && !array.isFloat() &&
        !before->isFloat() && array.width() >= before->width())
      return *before;

  Array result = pointwise(array, [&](ValueRange inputs) {
    return CastOp::create(builder, loc, pointwiseType(element, inputs),
                          inputs[0]);
  });
  if (!toSigned || !result.source || array.isFloat())
    return result;
  if (array.isSigned() && fits(range(array), element))
    ranges[result.source] = range(array);
  else if (!array.isSigned() && array.width() < result.width())
    ranges[result.source] = {0, int64_t(llvm::maxUIntN(array.width()))};
  return result;
}

Array ArrayBuilder::bitcast(const Array &array, Type element) {
  if (array.element() == element || (!array.isFloat() && element.isInteger()))
    return convert(array, element);
  return pointwise(array, [&](ValueRange inputs) {
    return CallOp::create(builder, loc, pointwiseType(element, inputs),
                          Function::Bitcast, inputs);
  });
}

namespace {

/// The two operands of an integer op, as far as they are known.
struct Known {
  Known(const ArrayBuilder &builder, const Array &a, const Array &b)
      : isSigned(a.isSigned() && b.isSigned()), element(a.element()),
        shape(commonShape({a, b})) {
    if (!isSigned)
      return;
    left = builder.range(a);
    right = builder.range(b);
    std::optional<Index> first = a.asIndex(), second = b.asIndex();
    affine = first && second && nodes(a) + nodes(b) <= kMaxIndexNodes;
    lhs = first.value_or(0);
    rhs = second.value_or(0);
  }

  static int nodes(const Array &array) {
    int count = 0;
    if (array.map)
      array.map.getResult(0).walk([&](AffineExpr) { ++count; });
    return count;
  }

  /// The bounds of an op that has its extremes at its operands' extremes.
  Bounds corners(int64_t (*overflows)(int64_t, int64_t, int64_t &)) const {
    if (!isSigned)
      return std::nullopt;
    Interval result{INT64_MAX, INT64_MIN};
    for (int64_t x : {left.low, left.high})
      for (int64_t y : {right.low, right.high}) {
        int64_t value = 0;
        if (overflows(x, y, value))
          return std::nullopt;
        result = {std::min(result.low, value), std::max(result.high, value)};
      }
    return result;
  }

  /// Whether a result within `bounds` can stay an index expression.
  bool staysAffine(Bounds bounds) const {
    return affine && bounds && fits(*bounds, element) &&
           bounds->low >= -kMaxElements && bounds->high <= kMaxElements;
  }

  bool constantDivisor() const {
    return isSigned && right.low == right.high && right.low > 0;
  }

  /// Bounds on the left operand minus the right one, with their signs exact.
  Interval difference() const {
    if (affine)
      return (lhs + rhs * -1).range();
    auto sign = [](int64_t x, int64_t y) { return int64_t(x > y) - (x < y); };
    return isSigned ? Interval{sign(left.low, right.high),
                               sign(left.high, right.low)}
                    : Interval{-1, 1};
  }

  /// Bounds for an op whose result is small whenever its operands are.
  Bounds any() const { return isSigned ? Bounds({0, 1}) : std::nullopt; }

  Array iota(const Index &index) const {
    return Array::iota(shape, index, element);
  }
  Array truth(bool value) const {
    return Array::splat(shape, BoolAttr::get(element.getContext(), value));
  }

  bool isSigned;
  bool affine = false;
  Type element;
  ArrayRef<int64_t> shape;
  Interval left, right;
  Index lhs, rhs;
};

} // namespace

Array ArrayBuilder::add(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Bounds bounds = known.corners(llvm::AddOverflow<int64_t>);
  if (known.staysAffine(bounds))
    return known.iota(known.lhs + known.rhs);
  if (a.asInteger() == 0 || b.asInteger() == 0)
    return broadcast(a.asInteger() == 0 ? b : a, known.shape);
  return bounded<AddOp>(a, b, bounds);
}

Array ArrayBuilder::sub(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Bounds bounds = known.corners(llvm::SubOverflow<int64_t>);
  if (known.staysAffine(bounds))
    return known.iota(known.lhs + known.rhs * -1);
  if (b.asInteger() == 0)
    return broadcast(a, known.shape);
  return bounded(Function::Sub, {a, b}, bounds);
}

Array ArrayBuilder::mul(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Bounds bounds = known.corners(llvm::MulOverflow<int64_t>);
  if (known.staysAffine(bounds) && (a.constant || b.constant))
    return known.iota(b.constant ? known.lhs * known.rhs.constant()
                                 : known.rhs * known.lhs.constant());
  if (a.asInteger() == 1 || b.asInteger() == 1)
    return broadcast(a.asInteger() == 1 ? b : a, known.shape);
  return bounded<MulOp>(a, b, bounds);
}

Array ArrayBuilder::quotient(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (!known.constantDivisor())
    return call(Function::Quotient, {a, b});
  int64_t divisor = known.right.low;
  if (divisor == 1)
    return broadcast(a, known.shape);
  if (known.affine && known.left.low >= 0)
    return known.iota(known.lhs.floorDiv(divisor));
  return bounded(Function::Quotient, {a, b},
                 Interval{known.left.low / divisor, known.left.high / divisor});
}

Array ArrayBuilder::mod(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (!known.constantDivisor())
    return bounded<ModOp>(a, b, std::nullopt);
  int64_t divisor = known.right.low;
  if (divisor == 1)
    return known.iota(0);
  if (known.affine && known.left.low >= 0)
    return known.iota(known.lhs.mod(divisor));
  return bounded<ModOp>(
      a, b, Interval{known.left.low < 0 ? 1 - divisor : 0, divisor - 1});
}

/// Whether a truncating division of `a` by `b` is inexact and negative.
static Array roundedUp(ArrayBuilder &builder, const Array &a, const Array &b) {
  Array rest = builder.mod(a, b), zero = a.integer(0);
  return builder.select(builder.less(b, zero), builder.less(zero, rest),
                        builder.less(rest, zero));
}

Array ArrayBuilder::floorDiv(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (known.affine && known.constantDivisor())
    return known.iota(known.lhs.floorDiv(known.right.low));
  Array result = quotient(a, b);
  return select(roundedUp(*this, a, b), sub(result, a.integer(1)), result);
}

Array ArrayBuilder::floorMod(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (known.affine && known.constantDivisor())
    return known.iota(known.lhs.mod(known.right.low));
  Array result = mod(a, b);
  return select(roundedUp(*this, a, b), add(result, b), result);
}

Array ArrayBuilder::ceilDiv(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (known.affine && known.constantDivisor())
    return known.iota(
        (known.lhs + (known.right.low - 1)).floorDiv(known.right.low));
  Array result = floorDiv(a, b);
  return select(equal(mod(a, b), a.integer(0)), result,
                add(result, a.integer(1)));
}

Array ArrayBuilder::max(const Array &a, const Array &b) {
  Known known(*this, a, b);
  TypedAttr lowest = identity(Combiner::Max, a.element()).constant;
  if (known.difference().low >= 0 || b.constant == lowest)
    return broadcast(a, known.shape);
  if (known.difference().high <= 0 || a.constant == lowest)
    return broadcast(b, known.shape);
  if (!known.isSigned)
    return call(Function::Max, {a, b});
  return bounded(Function::Max, {a, b},
                 Interval{std::max(known.left.low, known.right.low),
                          std::max(known.left.high, known.right.high)});
}

Array ArrayBuilder::min(const Array &a, const Array &b) {
  Known known(*this, a, b);
  if (known.difference().high <= 0)
    return broadcast(a, known.shape);
  if (known.difference().low >= 0)
    return broadcast(b, known.shape);
  if (!known.isSigned)
    return call(Function::Min, {a, b});
  return bounded(Function::Min, {a, b},
                 Interval{std::min(known.left.low, known.right.low),
                          std::min(known.left.high, known.right.high)});
}

/// The operands of a comparison. PyTorch widens a tensor to compare it with an
/// `f64` constant, which is needless when the narrow type holds that constant.
static std::pair<Array, Array> comparands(const Array &a, const Array &b) {
  std::optional<Array> before = beforeCast(a.constant ? b : a);
  auto value =
      dyn_cast_if_present<FloatAttr>(a.constant ? a.constant : b.constant);
  if (!value || !before || !before->isFloat() || before->width() >= a.width())
    return {a, b};
  APFloat narrow = value.getValue();
  bool inexact = false;
  narrow.convert(cast<FloatType>(before->element()).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &inexact);
  if (inexact)
    return {a, b};
  Array constant = Array::splat({}, FloatAttr::get(before->element(), narrow));
  return a.constant ? std::pair(constant, *before)
                    : std::pair(*before, constant);
}

Array ArrayBuilder::less(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Interval difference = known.difference();
  if (difference.high < 0 || difference.low >= 0)
    return known.truth(difference.high < 0);
  auto [lhs, rhs] = comparands(a, b);
  return bounded<LessThanOp>(lhs, rhs, known.any());
}

Array ArrayBuilder::lessEqual(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Interval difference = known.difference();
  if (difference.high <= 0 || difference.low > 0)
    return known.truth(difference.high <= 0);
  // A strict comparison is one op, and exact if a step of one cannot wrap.
  if (known.isSigned && a.constant)
    return less(sub(a, a.integer(1)), b);
  if (known.isSigned && !b.source &&
      known.right.high < llvm::maxIntN(b.width()))
    return less(a, add(b, b.integer(1)));
  auto [lhs, rhs] = comparands(a, b);
  return bounded(Function::LessEqual, {lhs, rhs}, known.any());
}

Array ArrayBuilder::equal(const Array &a, const Array &b) {
  Known known(*this, a, b);
  Interval difference = known.difference();
  if (difference.high < 0 || difference.low > 0)
    return known.truth(false);
  if (difference.low == difference.high)
    return known.truth(true);
  auto [lhs, rhs] = comparands(a, b);
  return bounded(Function::Equal, {lhs, rhs}, known.any());
}

Array ArrayBuilder::isNaN(const Array &array) {
  return bitNot(equal(array, array));
}

Array ArrayBuilder::select(const Array &condition, const Array &a,
                           const Array &b) {
  if (condition.constant || a == b)
    return broadcast(condition.asInteger() == 0 ? b : a,
                     commonShape({condition, a, b}));
  Bounds bounds;
  if (a.isSigned())
    bounds = {std::min(range(a).low, range(b).low),
              std::max(range(a).high, range(b).high)};
  return bounded(Function::Select, {condition, a, b}, bounds);
}

Array ArrayBuilder::bitNot(const Array &array) {
  if (std::optional<int64_t> value = array.asInteger())
    return broadcast(array.integer(~*value), array.shape());
  return call(Function::Not, array);
}

Array ArrayBuilder::bitAnd(const Array &a, const Array &b) {
  if (!a.isBool())
    return call(Function::And, {a, b});
  if (a.asInteger() == 0 || b.asInteger() == 0)
    return Array::zeros(commonShape({a, b}), a.element());
  return mul(a, b);
}

Array ArrayBuilder::bitOr(const Array &a, const Array &b) {
  if (!a.isBool())
    return call(Function::Or, {a, b});
  if (a.asInteger() == 1 || b.asInteger() == 1)
    return broadcast(a.integer(1), commonShape({a, b}));
  return add(a, b);
}

Array ArrayBuilder::combine(Combiner combiner, const Array &a, const Array &b) {
  TypedAttr ignored = identity(combiner, a.element()).constant;
  if (a.constant == ignored || b.constant == ignored)
    return broadcast(a.constant == ignored ? b : a, commonShape({a, b}));
  switch (combiner) {
  case Combiner::Add:
    return add(a, b);
  case Combiner::Mul:
    return mul(a, b);
  case Combiner::Max:
    return max(a, b);
  case Combiner::And:
    return bitAnd(a, b);
  case Combiner::Or:
    return bitOr(a, b);
  case Combiner::Xor:
    return call(Function::Xor, {a, b});
  }
  llvm_unreachable("every combiner is handled");
}

Array ArrayBuilder::evaluate(AffineExpr expr, unsigned dims,
                             ArrayRef<Array> operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return iota({}, constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[dims + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Array lhs = evaluate(binary.getLHS(), dims, operands);
  Array rhs = evaluate(binary.getRHS(), dims, operands);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return add(lhs, rhs);
  case AffineExprKind::Mul:
    return mul(lhs, rhs);
  case AffineExprKind::Mod:
    return floorMod(lhs, rhs);
  case AffineExprKind::FloorDiv:
    return floorDiv(lhs, rhs);
  default:
    return ceilDiv(lhs, rhs);
  }
}
