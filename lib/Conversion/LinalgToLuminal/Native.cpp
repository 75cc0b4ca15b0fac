// The dialect's own ops. Run on arrays, they are simplified like a frontend's:
// broadcasts are delayed, and index arithmetic becomes index expressions.

#include "Importer.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

/// Empty where the op is better copied as it is.
using Simplified = std::optional<Array>;

static Array applyCall(ArrayBuilder &b, CallOp op, ArrayRef<Array> x) {
  switch (op.getCallee()) {
  case Function::Select:
    return b.select(x[0], x[1], x[2]);
  case Function::Max:
    return b.max(x[0], x[1]);
  case Function::Min:
    return b.min(x[0], x[1]);
  case Function::Sub:
    return b.sub(x[0], x[1]);
  case Function::Neg:
    return x[0].isFloat() ? b.call(Function::Neg, x)
                          : b.sub(x[0].integer(0), x[0]);
  case Function::Quotient:
    return b.quotient(x[0], x[1]);
  case Function::Equal:
    return b.equal(x[0], x[1]);
  case Function::LessEqual:
    return b.lessEqual(x[0], x[1]);
  case Function::Not:
    return b.bitNot(x[0]);
  case Function::And:
    return b.bitAnd(x[0], x[1]);
  case Function::Or:
    return b.bitOr(x[0], x[1]);
  case Function::Bitcast:
    return b.bitcast(x[0], elementType(op));
  default:
    return b.call(op.getCallee(), x);
  }
}

static Array applyMul(ArrayBuilder &b, const Array &x, const Array &y) {
  if (x.element() == y.element())
    return x.isBool() ? b.bitAnd(x, y) : b.mul(x, y);
  const Array &mask = x.isBool() ? x : y, &kept = x.isBool() ? y : x;
  return b.select(mask, kept, Array::zeros({}, kept.element()));
}

static Array applyPointwise(ArrayBuilder &b, Operation *op, ArrayRef<Array> x) {
  return llvm::TypeSwitch<Operation *, Array>(op)
      .Case<Exp2Op, Log2Op, SinOp, RecipOp, SqrtOp>(
          [&](auto unary) { return b.unary<decltype(unary)>(x[0]); })
      .Case([&](AddOp) { return b.add(x[0], x[1]); })
      .Case([&](MulOp) { return applyMul(b, x[0], x[1]); })
      .Case([&](ModOp) { return b.mod(x[0], x[1]); })
      .Case([&](LessThanOp) { return b.less(x[0], x[1]); })
      .Case([&](CastOp cast) { return b.convert(x[0], elementType(cast)); })
      .Default([&](auto) { return applyCall(b, cast<CallOp>(op), x); });
}

static Array applyReduction(ArrayBuilder &b, Combiner combiner, const Array &x,
                            ArrayRef<int64_t> dims, ArrayRef<int64_t> shape) {
  llvm::SmallBitVector reduced(x.rank());
  SmallVector<Index> subscripts = positions(shape);
  for (int64_t dim : dims) {
    reduced.set(dim);
    subscripts.insert(subscripts.begin() + dim, Index(0));
  }
  return b.read(b.reduce(combiner, x, reduced), shape, subscripts);
}

static Simplified applyIota(IotaOp op, ArrayRef<int64_t> shape) {
  Index index = Index::from(op.getMap().getResult(0), shape);
  Interval range = index.range();
  Type element = elementType(op);
  if (!Array::zeros({}, element).isSigned() || !fits(range, element) ||
      range.low < -kMaxElements || range.high > kMaxElements)
    return std::nullopt;
  return Array::iota(shape, index, element);
}

static Simplified applyView(ArrayBuilder &b, ViewOp op, const Array &x,
                            ArrayRef<int64_t> shape) {
  if (!op.isTotal())
    return std::nullopt;
  return b.read(
      x, shape,
      llvm::map_to_vector(op.getMap().getResults(), [&](AffineExpr expr) {
        return Index::from(expr, shape);
      }));
}

/// The builder reads at index expressions without clamping them.
static Simplified applyGather(ArrayBuilder &b, const Array &x,
                              ArrayRef<Array> subscripts) {
  bool isAffine = true, isInside = true;
  for (auto [subscript, extent] : llvm::zip_equal(subscripts, x.shape())) {
    if (!subscript.isSigned())
      return std::nullopt;
    isAffine &= subscript.asIndex().has_value();
    isInside &= b.range(subscript).within(extent);
  }
  if (subscripts.empty() || (isAffine && !isInside))
    return std::nullopt;
  return b.gather(x, subscripts);
}

static Simplified simplify(ArrayBuilder &b, Operation *op, ArrayRef<Array> x) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getResultTypes()[0]).getShape();
  if (llvm::is_contained(shape, 0) ||
      llvm::any_of(x, [](const Array &operand) { return operand.empty(); }))
    return std::nullopt;
  if (op->hasTrait<Pointwise>())
    return b.broadcast(applyPointwise(b, op, x), commonShape(x));
  return llvm::TypeSwitch<Operation *, Simplified>(op)
      .Case([&](IotaOp iota) { return applyIota(iota, shape); })
      .Case([&](ViewOp view) { return applyView(b, view, x[0], shape); })
      .Case([&](GatherOp) { return applyGather(b, x[0], x.drop_front()); })
      .Case([&](SumReduceOp sum) {
        return applyReduction(b, Combiner::Add, x[0], *sum.getDims(), shape);
      })
      .Case([&](MaxReduceOp max) {
        return applyReduction(b, Combiner::Max, x[0], *max.getDims(), shape);
      })
      .Default(std::nullopt);
}

Results importing::importNative(Importer &importer, Operation *op) {
  if (op->getNumRegions() > 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return refuseUnknown(op);
  ArrayBuilder &b = importer.builder;
  if (!importer.loops)
    b.loc = op->getLoc();
  else if (!op->hasTrait<Pointwise>() && !isa<ConstantOp>(op))
    return refuse(op) << "it is inside the body of a loop nest";

  auto constant = dyn_cast<ConstantOp>(op);
  if (constant && isa<DenseElementsAttr>(constant.getValue()))
    return Arrays{b.elements(cast<ElementsAttr>(constant.getValue()))};
  Arrays operands = importer.getAll(op->getOperands());
  if (op->getNumResults() == 1)
    if (Simplified result = simplify(b, op, operands))
      return Arrays{*result};
  return llvm::map_to_vector<2>(b.clone(op, operands)->getResults(), Array::of);
}
