// Integer ops on sizes. They stay in the function, unless their value is the
// same for all sizes in range.

#include "Bounder.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::luminal::bounding {

using Number = std::optional<Size>;

Number evaluate(SizeTable &sizes, AffineExpr expr, unsigned dims,
                ArrayRef<Size> operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return operands[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return operands[dims + symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Number a = evaluate(sizes, binary.getLHS(), dims, operands);
  Number b = evaluate(sizes, binary.getRHS(), dims, operands);
  if (!a || !b)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::Add)
    return *a + *b;
  if (expr.getKind() == AffineExprKind::Mul)
    return *a * *b;
  if (sizes.span(*b).low < 1)
    return std::nullopt;
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return sizes.floorDiv(*a + *b - 1, *b);
  Size quotient = sizes.floorDiv(*a, *b);
  return expr.getKind() == AffineExprKind::Mod ? *a - quotient * *b : quotient;
}

template <typename Op>
static Number applyMap(SizeTable &sizes, Op op, ArrayRef<Size> in) {
  Number result;
  for (AffineExpr expr : op.getMap().getResults()) {
    Number next = evaluate(sizes, expr, op.getMap().getNumDims(), in);
    if (!next)
      return std::nullopt;
    result = isa<affine::AffineMinOp>(op)
                 ? sizes.min(result.value_or(*next), *next)
                 : sizes.max(result.value_or(*next), *next);
  }
  return result;
}

static Size compare(SizeTable &sizes, arith::CmpIPredicate predicate,
                    const Size &a, const Size &b) {
  using enum arith::CmpIPredicate;
  if (predicate == eq || predicate == ne) {
    Size isAbove = sizes.atLeast(a, b);
    Size isEqual = isAbove * sizes.atLeast(b, a);
    return predicate == eq ? isEqual : 1 - isEqual;
  }
  Size gap = llvm::is_contained({slt, ult, sgt, ugt}, predicate) ? 1 : 0;
  return llvm::is_contained({slt, ult, sle, ule}, predicate)
             ? sizes.atLeast(b, a + gap)
             : sizes.atLeast(a, b + gap);
}

/// A choice of the smaller or the larger has a tighter span than any other.
static Size choose(Bounder &bounder, arith::SelectOp op, ArrayRef<Size> in) {
  using enum arith::CmpIPredicate;
  auto test = op.getCondition().getDefiningOp<arith::CmpIOp>();
  if (test && !llvm::is_contained({eq, ne}, test.getPredicate())) {
    Size lead = bounder.numbers.lookup(test.getLhs()) -
                bounder.numbers.lookup(test.getRhs());
    if (llvm::is_contained({slt, ult, sle, ule}, test.getPredicate()))
      lead = 0 - lead;
    if (in[1] - in[2] == lead)
      return bounder.sizes.max(in[1], in[2]);
    if (in[2] - in[1] == lead)
      return bounder.sizes.min(in[1], in[2]);
  }
  return in[2] + in[0] * (in[1] - in[2]);
}

/// The ops that treat an `i1` as 0 or 1.
static Number computeLogic(SizeTable &sizes, Operation *op, ArrayRef<Size> in) {
  using namespace arith;
  return TypeSwitch<Operation *, Number>(op)
      .Case<ExtUIOp, IndexCastUIOp>([&](auto) { return in[0]; })
      .Case([&](AndIOp) { return sizes.min(in[0], in[1]); })
      .Case([&](OrIOp) { return sizes.max(in[0], in[1]); })
      .Case([&](XOrIOp) {
        return compare(sizes, CmpIPredicate::ne, in[0], in[1]);
      })
      .Default(std::nullopt);
}

static bool isUnsigned(Operation *op) {
  using namespace arith;
  using enum CmpIPredicate;
  if (auto test = dyn_cast<CmpIOp>(op))
    return llvm::is_contained({ult, ule, ugt, uge}, test.getPredicate());
  return isa<ExtUIOp, IndexCastUIOp, MinUIOp, MaxUIOp, DivUIOp, CeilDivUIOp,
             RemUIOp>(op);
}

/// The value that `op` would have if integers did not wrap.
static Number compute(Bounder &bounder, Operation *op, ArrayRef<Size> in) {
  using namespace arith;
  SizeTable &sizes = bounder.sizes;
  if (auto select = dyn_cast<SelectOp>(op))
    return choose(bounder, select, in);
  if (!in.empty() && op->getOperand(0).getType().isInteger(1))
    return computeLogic(sizes, op, in);
  if (isUnsigned(op) && llvm::any_of(in, [&](const Size &size) {
        return sizes.span(size).low < 0;
      }))
    return std::nullopt;
  if (isa<DivSIOp, DivUIOp, FloorDivSIOp, CeilDivSIOp, CeilDivUIOp, RemSIOp,
          RemUIOp>(op) &&
      sizes.span(in[1]).low < 1)
    return std::nullopt;
  return TypeSwitch<Operation *, Number>(op)
      .Case<IndexCastOp, IndexCastUIOp, ExtSIOp, ExtUIOp, TruncIOp>(
          [&](auto) { return in[0]; })
      .Case([&](AddIOp) { return in[0] + in[1]; })
      .Case([&](SubIOp) { return in[0] - in[1]; })
      .Case([&](MulIOp) { return in[0] * in[1]; })
      .Case<MinSIOp, MinUIOp>([&](auto) { return sizes.min(in[0], in[1]); })
      .Case<MaxSIOp, MaxUIOp>([&](auto) { return sizes.max(in[0], in[1]); })
      .Case<DivSIOp, DivUIOp>(
          [&](auto) { return sizes.quotient(in[0], in[1]); })
      .Case([&](FloorDivSIOp) { return sizes.floorDiv(in[0], in[1]); })
      .Case<CeilDivSIOp, CeilDivUIOp>(
          [&](auto) { return sizes.floorDiv(in[0] + in[1] - 1, in[1]); })
      .Case<RemSIOp, RemUIOp>(
          [&](auto) { return in[0] - sizes.quotient(in[0], in[1]) * in[1]; })
      .Case([&](CmpIOp test) {
        return compare(sizes, test.getPredicate(), in[0], in[1]);
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto typed) { return applyMap(sizes, typed, in); })
      .Default(std::nullopt);
}

static bool fitsIn(const Span &span, Type type) {
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  if (width == 1)
    return span.low >= 0 && span.high <= 1;
  return span.low >= llvm::minIntN(width) && span.high <= llvm::maxIntN(width);
}

static std::optional<LogicalResult> boundAssert(Bounder &bounder,
                                                cf::AssertOp op) {
  Number holds = bounder.numberOf(op.getArg());
  if (!holds)
    return std::nullopt;
  if (auto test = op.getArg().getDefiningOp<arith::CmpIOp>();
      test && test.getPredicate() == arith::CmpIPredicate::eq)
    bounder.noteEqual(bounder.numbers.lookup(test.getLhs()),
                      bounder.numbers.lookup(test.getRhs()));
  if (failed(
          bounder.requireAtLeast(op, *holds, 1, "other sizes: " + op.getMsg())))
    return failure();
  return bounder.replace(op, {});
}

std::optional<LogicalResult> boundNumberOp(Bounder &bounder, Operation *op) {
  if (auto assertion = dyn_cast<cf::AssertOp>(op))
    return boundAssert(bounder, assertion);
  if (auto select = dyn_cast<arith::SelectOp>(op))
    if (Number condition = bounder.numberOf(select.getCondition());
        condition && condition->asConstant())
      return bounder.replace(op, op->getOperand(*condition == 0 ? 2 : 1));

  if (op->getNumResults() != 1)
    return std::nullopt;
  Value result = op->getResult(0);
  Type type = result.getType();
  if (!type.isSignlessIntOrIndex() || !importing::convertElementType(type))
    return std::nullopt;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    APInt bits = cast<IntegerAttr>(constant.getValue()).getValue();
    bounder.numbers[result] =
        type.isInteger(1) ? int64_t(bits.isOne()) : bits.getSExtValue();
    return success();
  }
  Shape in;
  for (Value operand : op->getOperands()) {
    Number number = bounder.numberOf(operand);
    if (!number)
      return std::nullopt;
    in.push_back(*number);
  }
  Number number = compute(bounder, op, in);
  if (!number || !fitsIn(bounder.sizes.span(*number), type))
    return std::nullopt;
  std::optional<Integer> known = number->asConstant();
  if (known)
    result = arith::ConstantOp::create(
        bounder.builder, bounder.builder.getIntegerAttr(type, int64_t(*known)));
  bounder.numbers[result] = *number;
  return known ? bounder.replace(op, result) : success();
}

} // namespace mlir::luminal::bounding
