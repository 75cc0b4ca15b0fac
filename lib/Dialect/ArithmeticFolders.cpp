// Folds of pointwise ops and reductions. Each gives the bits that the op would,
// for NaN, infinity and -0 too.

#include "Folders.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::luminal;

std::optional<Scalar> luminal::splatOf(Attribute constant) {
  auto dense = dyn_cast_if_present<DenseElementsAttr>(constant);
  if (!dense || dense.empty() || !dense.isSplat())
    return std::nullopt;
  return Scalar::of(cast<TypedAttr>(dense.getSplatValue<Attribute>()));
}

std::optional<Scalar> luminal::splatOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? splatOf(constant.getValue()) : std::nullopt;
}

DenseElementsAttr luminal::denseOf(Type tensor, ArrayRef<Scalar> elements) {
  auto type = cast<ShapedType>(tensor);
  ScalarType element(type.getElementType());
  SmallVector<Attribute> numbers;
  if (type.getNumElements() != 0)
    for (Scalar value : elements)
      numbers.push_back(element.toAttribute(value));
  return DenseElementsAttr::get(type, numbers);
}

std::optional<SmallVector<Scalar>> luminal::elementsOf(Attribute constant) {
  auto dense = dyn_cast_if_present<DenseElementsAttr>(constant);
  if (!dense || dense.size() > kMaxFoldedElements)
    return std::nullopt;
  SmallVector<Scalar> elements;
  for (Attribute number : dense.getValues<Attribute>())
    elements.push_back(Scalar::of(cast<TypedAttr>(number)));
  return elements;
}

Attribute luminal::foldEmpty(Operation *op) {
  auto type = cast<ShapedType>(op->getResult(0).getType());
  return type.getNumElements() == 0 ? denseOf(type, {}) : Attribute();
}

/// Whether every device must give the same bits for `op`.
static bool isExact(Operation *op) {
  auto call = dyn_cast<CallOp>(op);
  if (!call)
    return !isa<Exp2Op, Log2Op, SinOp>(op);
  using enum Function;
  return !llvm::is_contained(
      {Exp, Expm1, Log, Log1p, Pow, Rsqrt, Cos, Tan, Tanh, Erf, Erfc, Atan2},
      call.getCallee());
}

/// Devices compute narrow floats in f32, and so round twice.
static Scalar evaluate(Operation *op, ArrayRef<Scalar> operands) {
  Scalar value = ScalarFunction(op)(operands);
  Type element = elementType(op->getResult(0));
  if (element.isF16() || element.isBF16())
    return Scalar::ofReal(static_cast<float>(value.real()));
  return value;
}

/// A NaN's payload may not survive as a `Scalar`.
static bool readsBitsOfNan(Operation *op, ArrayRef<Scalar> operands,
                           Scalar result) {
  auto call = dyn_cast<CallOp>(op);
  if (!call || call.getCallee() != Function::Bitcast)
    return false;
  bool toFloat = isa<FloatType>(elementType(call));
  bool fromFloat = isa<FloatType>(elementType(call.getInputs().front()));
  return (toFloat && std::isnan(result.real())) ||
         (fromFloat && std::isnan(operands.front().real()));
}

static Attribute foldConstants(Operation *op, ArrayRef<Attribute> operands) {
  if (!isExact(op) || llvm::is_contained(operands, Attribute()))
    return {};
  SmallVector<SmallVector<Scalar>> columns;
  size_t count = 1;
  for (Attribute operand : operands) {
    std::optional<Scalar> splat = splatOf(operand);
    auto column = splat ? SmallVector<Scalar>{*splat} : elementsOf(operand);
    if (!column)
      return {};
    count = std::max(count, column->size());
    columns.push_back(std::move(*column));
  }
  SmallVector<Scalar> results;
  for (size_t i = 0; i < count; ++i) {
    SmallVector<Scalar> row;
    for (ArrayRef<Scalar> column : columns)
      row.push_back(column[i % column.size()]);
    results.push_back(evaluate(op, row));
    if (readsBitsOfNan(op, row, results.back()))
      return {};
  }
  return denseOf(op->getResult(0).getType(), results);
}

/// Tries `identities` on a tensor op whose operands are not all constant.
static OpFoldResult
foldPointwise(Operation *op, ArrayRef<Attribute> operands,
              function_ref<OpFoldResult()> identities = {}) {
  if (isa<TermType>(op->getResult(0).getType()))
    return {};
  if (Attribute empty = foldEmpty(op))
    return empty;
  if (Attribute constant = foldConstants(op, operands))
    return constant;
  return identities ? identities() : OpFoldResult();
}

/// Whether all elements of `value` are `number`, with the sign if that is zero.
static bool isAll(Value value, double number) {
  ScalarType type(elementType(value));
  return splatOf(value) == (type.isFloat()
                                ? Scalar::ofReal(number)
                                : type.wrap(static_cast<int64_t>(number)));
}

/// For a commutative op: the other operand beside `neutral`, and `absorbing`
/// beside anything.
static OpFoldResult foldUnits(Operation *op, Scalar neutral,
                              std::optional<Scalar> absorbing) {
  for (unsigned i : {0, 1}) {
    std::optional<Scalar> splat = splatOf(op->getOperand(i));
    if (splat == neutral)
      return op->getOperand(1 - i);
    if (splat && splat == absorbing)
      return op->getOperand(i);
  }
  return {};
}

static OpFoldResult foldSum(AddOp op) {
  ScalarType type(elementType(op));
  if (type.isBool())
    return foldUnits(op, type.lowest(), type.highest());
  return foldUnits(op, type.isFloat() ? Scalar::ofReal(-0.0) : Scalar(), {});
}

static OpFoldResult foldProduct(MulOp op) {
  for (unsigned i : {0, 1}) {
    Value factor = op->getOperand(i), other = op->getOperand(1 - i);
    if (isAll(factor, 1) && other.getType() == op.getType())
      return other;
    // Zero is strong unless both operands are floats.
    if (isAll(factor, 0) &&
        (elementType(factor).isInteger() || elementType(other).isInteger()))
      return denseOf(op.getType(), Scalar());
  }
  return {};
}

/// Whether lhs < rhs + `slack` everywhere or nowhere, if ranges prove either.
static std::optional<bool> proveLess(Value lhs, Value rhs, int64_t slack) {
  std::optional<Index> a = indexOf(lhs), b = indexOf(rhs);
  if (!a || !b)
    return std::nullopt;
  Interval gap = (*b + *a * -1 + slack).range();
  if (gap.low > 0 || gap.high <= 0)
    return gap.low > 0;
  return std::nullopt;
}

static OpFoldResult foldComparison(Operation *op, int64_t slack) {
  auto less = proveLess(op->getOperand(0), op->getOperand(1), slack);
  if (!less)
    return {};
  return denseOf(op->getResult(0).getType(), Scalar::ofInteger(*less));
}

static OpFoldResult foldExtreme(CallOp op) {
  Value a = op.getInputs().front(), b = op.getInputs().back();
  bool isMax = op.getCallee() == Function::Max;
  if (a == b || proveLess(a, b, 1) == true)
    return isMax ? b : a;
  if (proveLess(b, a, 1) == true)
    return isMax ? a : b;
  ScalarType type(elementType(op));
  return foldUnits(op, isMax ? type.lowest() : type.highest(), {});
}

static OpFoldResult foldSelect(Value condition, Value a, Value b) {
  if (a == b || isAll(condition, 1))
    return a;
  return isAll(condition, 0) ? b : OpFoldResult();
}

/// f(f(x)) = x
static OpFoldResult foldInvolution(CallOp op) {
  auto inner = op.getInputs().front().getDefiningOp<CallOp>();
  if (!inner || inner.getCallee() != op.getCallee() ||
      inner.getInputs().front().getType() != op.getType())
    return {};
  return inner.getInputs().front();
}

static OpFoldResult foldCall(CallOp op) {
  Value a = op.getInputs().front(), b = op.getInputs().back();
  switch (op.getCallee()) {
  case Function::Select:
    return foldSelect(a, op.getInputs()[1], b);
  case Function::Max:
  case Function::Min:
    return foldExtreme(op);
  case Function::LessEqual:
    return foldComparison(op, 1);
  case Function::Bitcast:
    return a.getType() == op.getType() ? a : foldInvolution(op);
  case Function::Neg:
  case Function::Not:
    return foldInvolution(op);
  case Function::And:
    return foldUnits(op, ScalarType(elementType(op)).wrap(UINT64_MAX),
                     Scalar());
  case Function::Or:
    return foldUnits(op, Scalar(),
                     ScalarType(elementType(op)).wrap(UINT64_MAX));
  case Function::Xor:
    return foldUnits(op, Scalar(), {});
  case Function::Sub:
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return isAll(b, 0) ? a : OpFoldResult();
  case Function::Div:
  case Function::Quotient:
  case Function::Pow:
    return isAll(b, 1) ? a : OpFoldResult();
  default:
    return {};
  }
}

/// Whether a cast from `from` to `to` by way of `middle` equals the direct one.
static bool canSkip(Type from, Type middle, Type to) {
  ScalarType a(from), b(middle), c(to);
  if (a.isBool())
    return true;
  if (a.isFloat() || b.isFloat())
    return a.isFloat() && b.isFloat() && a.width() < b.width();
  bool keepsLowBits = !c.isFloat() && !c.isBool() && c.width() <= b.width();
  bool keepsValue = a.width() < b.width() && (b.isSigned() || !a.isSigned());
  return keepsLowBits || keepsValue;
}

static OpFoldResult foldCast(CastOp op) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<CastOp>();
  if (!inner || !canSkip(elementType(inner.getInput()), elementType(inner),
                         elementType(op)))
    return {};
  if (inner.getInput().getType() == op.getType())
    return inner.getInput();
  op.getInputMutable().assign(inner.getInput());
  return op.getResult();
}

OpFoldResult Exp2Op::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult Log2Op::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult SinOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult RecipOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult SqrtOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult ModOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands());
}
OpFoldResult AddOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands(),
                       [&] { return foldSum(*this); });
}
OpFoldResult MulOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands(),
                       [&] { return foldProduct(*this); });
}
OpFoldResult LessThanOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands(),
                       [&] { return foldComparison(*this, 0); });
}
OpFoldResult CallOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands(),
                       [&] { return foldCall(*this); });
}
OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  return foldPointwise(*this, adaptor.getOperands(),
                       [&] { return foldCast(*this); });
}

static OpFoldResult foldReduction(Operation *op) {
  ReduceOp reduce(op);
  auto input = dyn_cast<ShapedType>(reduce.getInput().getType());
  if (!input)
    return {};
  if (reduce.getDims().empty())
    return reduce.getInput();
  Type type = op->getResult(0).getType();
  if (input.getNumElements() == 0)
    return denseOf(type, reduce.isSum()
                             ? Scalar()
                             : ScalarType(input.getElementType()).lowest());
  // The bits of any other float sum depend on the order of its terms.
  std::optional<Scalar> splat = splatOf(reduce.getInput());
  if (splat && (!reduce.isSum() || splat == Scalar()))
    return denseOf(type, *splat);
  return {};
}

OpFoldResult SumReduceOp::fold(FoldAdaptor) { return foldReduction(*this); }
OpFoldResult MaxReduceOp::fold(FoldAdaptor) { return foldReduction(*this); }

OpFoldResult ContiguousOp::fold(FoldAdaptor) {
  if (isa<TermType>(getType()))
    return {};
  if (getInput().getDefiningOp<ContiguousOp>())
    return getInput();
  return foldEmpty(*this);
}
