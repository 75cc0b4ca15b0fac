// The `arith` dialect, on scalars and on whole tensors.

#include "Importer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

Array importing::asSigned(ArrayBuilder &builder, const Array &array) {
  if (!array.isBool())
    return array;
  Array zero = Array::zeros({}, IntegerType::get(array.type.getContext(), 8));
  return builder.select(array, zero.integer(-1), zero);
}

Array importing::asUnsigned(ArrayBuilder &builder, const Array &array) {
  return builder.convert(array, IntegerType::get(array.type.getContext(),
                                                 std::max(array.width(), 8U),
                                                 IntegerType::Unsigned));
}

Array importing::truncate(ArrayBuilder &builder, const Array &array,
                          Type element) {
  bool toBit = element.isInteger(1) && !array.isBool();
  return builder.convert(
      toBit ? builder.bitAnd(array, array.integer(1)) : array, element);
}

namespace {

/// Converts one op whose operands are `in`.
struct ArithImporter {
  using Binary = Array (ArrayBuilder::*)(const Array &, const Array &);

  /// The operands as unsigned numbers. Signed ones that are never negative will
  /// do, and stay index expressions.
  Arrays unsignedOperands() {
    if (llvm::all_of(in, [&](const Array &a) {
          return a.isSigned() && b.range(a).low >= 0;
        }))
      return in;
    return llvm::map_to_vector<2>(
        in, [&](const Array &a) { return asUnsigned(b, a); });
  }

  Arrays signedOperands() {
    return llvm::map_to_vector<2>(
        in, [&](const Array &a) { return asSigned(b, a); });
  }

  Array apply(Binary function, const Arrays &operands) {
    return truncate(b, (b.*function)(operands[0], operands[1]), result);
  }
  Array onSigned(Binary function) { return apply(function, signedOperands()); }
  Array onUnsigned(Binary function) {
    return apply(function, unsignedOperands());
  }
  Array call(Function function, const Arrays &operands) {
    return truncate(b, b.call(function, operands), result);
  }

  Array extendUnsigned() {
    return in[0].isBool() ? b.convert(in[0], result)
                          : truncate(b, unsignedOperands()[0], result);
  }

  Array fromFloat(IntegerType::SignednessSemantics signedness) {
    unsigned width = std::max(result.getIntOrFloatBitWidth(), 8U);
    Type type = IntegerType::get(result.getContext(), width, signedness);
    return truncate(b, b.convert(in[0], type), result);
  }

  Array exclusiveOr() {
    TypedAttr ones = identity(Combiner::And, result).constant;
    if (in[1].constant == ones)
      return b.broadcast(b.bitNot(in[0]), commonShape(in));
    return b.combine(Combiner::Xor, in[0], in[1]);
  }

  /// `function` of the operands, or the one that is not NaN.
  Array ignoringNaN(Binary function) {
    Array both = (b.*function)(in[0], in[1]);
    Array second = b.select(b.equal(in[1], in[1]), both, in[0]);
    return b.select(b.equal(in[0], in[0]), second, in[1]);
  }

  Array compare(arith::CmpIPredicate predicate);
  Array compare(arith::CmpFPredicate predicate);
  Arrays extendedProduct(bool isSigned);
  std::optional<Array> integerOp(Operation *op);
  std::optional<Array> floatOp(Operation *op);
  std::optional<Array> castOp(Operation *op);

  ArrayBuilder &b;
  Arrays in;
  Type result;
};

} // namespace

Array ArithImporter::compare(arith::CmpIPredicate predicate) {
  using enum arith::CmpIPredicate;
  if (predicate == eq || predicate == ne) {
    Array same = b.equal(in[0], in[1]);
    return predicate == eq ? same : b.bitNot(same);
  }
  Arrays operands = llvm::is_contained({slt, sle, sgt, sge}, predicate)
                        ? signedOperands()
                        : unsignedOperands();
  if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
    std::swap(operands[0], operands[1]);
  return llvm::is_contained({slt, sgt, ult, ugt}, predicate)
             ? b.less(operands[0], operands[1])
             : b.lessEqual(operands[0], operands[1]);
}

Array ArithImporter::compare(arith::CmpFPredicate predicate) {
  using enum arith::CmpFPredicate;
  const Array &x = in[0], &y = in[1];
  switch (predicate) {
  case AlwaysFalse:
    return Array::zeros(commonShape(in), result);
  case OEQ:
    return b.equal(x, y);
  case OGT:
    return b.less(y, x);
  case OGE:
    return b.lessEqual(y, x);
  case OLT:
    return b.less(x, y);
  case OLE:
    return b.lessEqual(x, y);
  case ONE: {
    Array below = b.less(x, y);
    return b.bitOr(below, b.less(y, x));
  }
  case ORD: {
    Array number = b.equal(x, x);
    return x == y ? number : b.bitAnd(number, b.equal(y, y));
  }
  // Each unordered predicate denies an ordered one.
  case UEQ:
    return b.bitNot(compare(ONE));
  case UGT:
    return b.bitNot(compare(OLE));
  case UGE:
    return b.bitNot(compare(OLT));
  case ULT:
    return b.bitNot(compare(OGE));
  case ULE:
    return b.bitNot(compare(OGT));
  case UNE:
    return b.bitNot(compare(OEQ));
  case UNO:
    return b.bitNot(compare(ORD));
  case AlwaysTrue:
    return b.bitNot(compare(AlwaysFalse));
  }
  llvm_unreachable("every predicate is handled");
}

/// The low and the high half of a product of at most 32-bit integers.
Arrays ArithImporter::extendedProduct(bool isSigned) {
  Arrays operands = isSigned ? signedOperands() : unsignedOperands();
  for (Array &operand : operands)
    operand = b.convert(operand, IntegerType::get(result.getContext(), 64));
  Array product = b.mul(operands[0], operands[1]);
  Array high =
      b.call(Function::ShiftRight, {product, product.integer(in[0].width())});
  return {truncate(b, product, result), truncate(b, high, result)};
}

std::optional<Array> ArithImporter::integerOp(Operation *op) {
  using namespace arith;
  using B = ArrayBuilder;
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](AddIOp) { return onSigned(&B::add); })
      .Case([&](SubIOp) { return onSigned(&B::sub); })
      .Case([&](MulIOp) { return b.mul(in[0], in[1]); })
      .Case([&](DivSIOp) { return onSigned(&B::quotient); })
      .Case([&](DivUIOp) { return onUnsigned(&B::quotient); })
      .Case([&](RemSIOp) { return onSigned(&B::mod); })
      .Case([&](RemUIOp) { return onUnsigned(&B::mod); })
      .Case([&](FloorDivSIOp) { return onSigned(&B::floorDiv); })
      .Case([&](CeilDivSIOp) { return onSigned(&B::ceilDiv); })
      .Case([&](CeilDivUIOp) { return onUnsigned(&B::ceilDiv); })
      .Case([&](MaxSIOp) { return onSigned(&B::max); })
      .Case([&](MaxUIOp) { return onUnsigned(&B::max); })
      .Case([&](MinSIOp) { return onSigned(&B::min); })
      .Case([&](MinUIOp) { return onUnsigned(&B::min); })
      .Case([&](AndIOp) { return b.bitAnd(in[0], in[1]); })
      .Case([&](OrIOp) { return b.bitOr(in[0], in[1]); })
      .Case([&](XOrIOp) { return exclusiveOr(); })
      .Case([&](ShLIOp) { return call(Function::ShiftLeft, signedOperands()); })
      .Case(
          [&](ShRSIOp) { return call(Function::ShiftRight, signedOperands()); })
      .Case([&](ShRUIOp) {
        return call(Function::ShiftRight, unsignedOperands());
      })
      .Case([&](CmpIOp cmp) { return compare(cmp.getPredicate()); })
      .Case([&](SelectOp) { return b.select(in[0], in[1], in[2]); })
      .Default(std::nullopt);
}

std::optional<Array> ArithImporter::floatOp(Operation *op) {
  using namespace arith;
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](AddFOp) { return b.add(in[0], in[1]); })
      .Case([&](SubFOp) { return b.sub(in[0], in[1]); })
      .Case([&](MulFOp) { return b.mul(in[0], in[1]); })
      .Case([&](DivFOp) { return b.call(Function::Div, in); })
      .Case([&](RemFOp) { return b.mod(in[0], in[1]); })
      .Case([&](NegFOp) { return b.call(Function::Neg, in); })
      .Case([&](MaximumFOp) { return b.max(in[0], in[1]); })
      .Case([&](MinimumFOp) { return b.min(in[0], in[1]); })
      .Case([&](MaxNumFOp) { return ignoringNaN(&ArrayBuilder::max); })
      .Case([&](MinNumFOp) { return ignoringNaN(&ArrayBuilder::min); })
      .Case([&](CmpFOp cmp) { return compare(cmp.getPredicate()); })
      .Default(std::nullopt);
}

std::optional<Array> ArithImporter::castOp(Operation *op) {
  using namespace arith;
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case<ExtFOp, TruncFOp>([&](auto) { return b.convert(in[0], result); })
      .Case<ExtSIOp, TruncIOp, IndexCastOp>(
          [&](auto) { return truncate(b, asSigned(b, in[0]), result); })
      .Case<ExtUIOp, IndexCastUIOp>([&](auto) { return extendUnsigned(); })
      .Case([&](SIToFPOp) { return b.convert(asSigned(b, in[0]), result); })
      .Case([&](UIToFPOp) {
        return b.convert(in[0].isBool() ? in[0] : unsignedOperands()[0],
                         result);
      })
      .Case([&](FPToSIOp) { return fromFloat(IntegerType::Signless); })
      .Case([&](FPToUIOp) { return fromFloat(IntegerType::Unsigned); })
      .Case([&](BitcastOp) { return b.bitcast(in[0], result); })
      .Default(std::nullopt);
}

Results importing::importArith(Importer &importer, Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    FailureOr<Array> array = importer.constant(op, constant.getValue());
    return failed(array) ? Results(failure()) : Arrays{*array};
  }
  if (auto rounding = dyn_cast<arith::TruncFOp>(op))
    if (rounding.getRoundingmode().value_or(
            arith::RoundingMode::to_nearest_even) !=
        arith::RoundingMode::to_nearest_even)
      return refuse(op) << "it does not round to the nearest even";

  ArithImporter arith{importer.builder, importer.getAll(op->getOperands()),
                      convertElementType(op->getResult(0).getType())};
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op)) {
    if (arith.in[0].width() > 32)
      return refuse(op) << "its product has more than 64 bits";
    return arith.extendedProduct(isa<arith::MulSIExtendedOp>(op));
  }
  if (isa<arith::AddUIExtendedOp>(op)) {
    arith.in[0] = arith.onSigned(&ArrayBuilder::add);
    return Arrays{arith.in[0], arith.compare(arith::CmpIPredicate::ult)};
  }
  for (auto group : {&ArithImporter::floatOp, &ArithImporter::integerOp,
                     &ArithImporter::castOp})
    if (std::optional<Array> result = (arith.*group)(op))
      return Arrays{*result};
  return refuseUnknown(op);
}
