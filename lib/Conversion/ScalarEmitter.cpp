#include "Luminal/Conversion/ScalarEmitter.h"

#include "ScalarEmitterLanes.h"

#include "Luminal/Dialect/Target.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::luminal;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

static bool isBool(Type element) { return element.isInteger(1); }
static bool isNarrow(Type element) {
  return element.isF16() || element.isBF16();
}
static bool isSigned(Type element) {
  return element.isSignlessInteger() && !isBool(element);
}

Type luminal::computeType(Type element) {
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(element.getContext(), integer.getWidth());
  return isNarrow(element) ? Float32Type::get(element.getContext()) : element;
}

Type luminal::storageType(Type element) {
  if (isBool(element) || element.isBF16())
    return IntegerType::get(element.getContext(), isBool(element) ? 8 : 16);
  return element.isF16() ? element : computeType(element);
}

static Arithmetic arithmeticOf(const Gpu *gpu) {
  if (!gpu)
    return Arithmetic::Cpu;
  return gpu->exactArithmetic ? Arithmetic::ExactGpu : Arithmetic::Vulkan;
}

/// On an exact GPU, the `element` that `x` was widened from, if there is one.
static std::optional<Lanes> beforeWidening(Type element, Lanes x) {
  auto extend = Value(x).getDefiningOp<arith::ExtFOp>();
  if (!x.isOnExactGpu() || !extend || extend.getIn().getType() != element)
    return std::nullopt;
  return x.holding(extend.getIn());
}

static Lanes roundTo(Type element, Lanes x) {
  if (beforeWidening(element, x))
    return x;
  if (element.isF16() && x.isOnVulkan())
    return roundToHalfOnGpu(x);
  if (element.isF16() || (element.isBF16() && x.isOnExactGpu()))
    return x.to<arith::TruncFOp>(element).to<arith::ExtFOp>(x.element());
  if (!element.isBF16())
    return x;
  // The carry out of a NaN's payload would make a number of it.
  Lanes bits = x.bits();
  Lanes rounded = (bits + 0x7FFF + ((bits >> 16) & 1)).unless(x.isNan(), -1);
  return (rounded & ~0xFFFF).bitcast(x.element());
}

static Lanes loadAs(Type element, Lanes stored) {
  Type type = computeType(element);
  if (isBool(element))
    return stored.isNonZero();
  if (element.isBF16() && stored.isOnExactGpu())
    return stored.bitcast(element).to<arith::ExtFOp>(type);
  if (element.isBF16())
    return (stored.to<arith::ExtUIOp>(stored.builder().getI32Type()) << 16)
        .bitcast(type);
  return stored.to<arith::ExtFOp>(type);
}

static Lanes storeAs(Type element, Lanes x) {
  Type type = storageType(element);
  if (std::optional<Lanes> narrow = beforeWidening(element, x))
    return narrow->bitcast(type);
  if (isBool(element))
    return x.to<arith::ExtUIOp>(type);
  if (element.isBF16())
    return x.bits().with<arith::ShRUIOp>(16).to<arith::TruncIOp>(type);
  return x.to<arith::TruncFOp>(type);
}

/// An integer loses its `count` low bits, and has the next one set if any of
/// them was.
static Lanes dropBitsToOdd(Lanes x, unsigned count) {
  APInt low = APInt::getLowBitsSet(x.width(), count);
  return (x | ((x & low) + low)) & ~low;
}

/// f64 as f32, with the last bit set if any was lost. Rounding that to a narrow
/// float is then the same as rounding once.
static Lanes truncateToOdd(Lanes x) {
  // A Vulkan driver may drop a conversion and its inverse.
  if (x.isOnVulkan())
    return dropBitsToOdd(x.bits(), 52 - 23)
        .bitcast(x.element())
        .to<arith::TruncFOp>(x.builder().getF32Type());
  Lanes nearest = x.to<arith::TruncFOp>(x.builder().getF32Type());
  Lanes back = nearest.to<arith::ExtFOp>(x.element());
  Lanes bits = nearest.bits();
  Lanes towardZero = bits.unless(
      x.apply<math::AbsFOp>() < back.apply<math::AbsFOp>(), bits - 1);
  return bits.unless(x.compare(CmpFPredicate::ONE, back), towardZero | 1)
      .bitcast(nearest.element());
}

static Lanes floatToFloat(Type to, Lanes x) {
  if (to.isF64())
    return x.to<arith::ExtFOp>(to);
  if (!isNarrow(to))
    return x.to<arith::TruncFOp>(to);
  return roundTo(to, x.width() == 64 ? truncateToOdd(x) : x);
}

static Lanes lessThan(Type element, Lanes x, Lanes y) {
  return x.isFloat() || isSigned(element) ? x < y
                                          : x.compare(CmpIPredicate::ult, y);
}

static Lanes magnitude(Type element, Lanes x) {
  if (x.isFloat())
    return x.apply<math::AbsFOp>();
  return isSigned(element) ? x.unless(x < 0, -x) : x;
}

static Lanes integerToFloat(Type from, Type to, Lanes x) {
  auto reaches = [&](unsigned exponent) {
    return magnitude(from, x).with<arith::ShRUIOp>(exponent).isNonZero();
  };
  // Only bf16 has the range to show a first rounding to f32, so it takes a way
  // on which every lost bit leaves a trace: through f64, which a GPU may lack.
  bool viaDouble = to.isBF16() && x.width() > 16 && !x.isOnGpu();
  if (viaDouble && x.width() == 64)
    x = x.unless(reaches(53), dropBitsToOdd(x, 11));
  if (to.isBF16() && x.isOnGpu())
    for (unsigned size = 24; size < x.width(); size += 14)
      x = x.unless(reaches(size), dropBitsToOdd(x, size - 10));
  Type type = viaDouble ? x.builder().getF64Type() : computeType(to);
  return floatToFloat(to, isSigned(from) ? x.to<arith::SIToFPOp>(type)
                                         : x.to<arith::UIToFPOp>(type));
}

static Lanes floatToInteger(Type to, Lanes x) {
  unsigned width = to.getIntOrFloatBitWidth();
  bool hasSign = isSigned(to);
  double end = std::ldexp(1, static_cast<int>(width) - hasSign);
  // The conversion is poison outside the integer's range.
  Lanes safe = x.atLeast(hasSign ? -end : 0)
                   .unless(x.compare(CmpFPredicate::UGE, end), 0);
  Lanes whole = hasSign ? safe.to<arith::FPToSIOp>(computeType(to))
                        : safe.to<arith::FPToUIOp>(computeType(to));
  return whole.unless(x.compare(CmpFPredicate::OGE, end),
                      APInt::getLowBitsSet(width, width - hasSign));
}

static Lanes convert(Type from, Type to, Lanes x) {
  if (isBool(to))
    return x.isNonZero();
  if (isa<FloatType>(to))
    return x.isFloat() ? floatToFloat(to, x) : integerToFloat(from, to, x);
  if (x.isFloat())
    return floatToInteger(to, x);
  if (to.getIntOrFloatBitWidth() < x.width())
    return x.to<arith::TruncIOp>(computeType(to));
  return isSigned(from) ? x.to<arith::ExtSIOp>(computeType(to))
                        : x.to<arith::ExtUIOp>(computeType(to));
}

static Lanes sum(Lanes x, Lanes y) {
  return isBool(x.element()) ? x | y : x + y;
}

static Lanes product(Lanes x, Lanes y) {
  if (isBool(y.element()))
    std::swap(x, y);
  return isBool(x.element()) ? y.like(0).unless(x, y) : x * y;
}

/// The quotient or remainder. The two divisions that trap divide by 1 instead.
static Lanes divideIntegers(Type element, Lanes x, Lanes y, bool remainder) {
  Lanes byZero = y.equals(0), traps = byZero;
  if (isSigned(element))
    traps =
        traps | (y.equals(-1) & x.equals(APInt::getSignedMinValue(x.width())));
  y = y.unless(traps, 1);
  // Vulkan has no remainder of negative numbers.
  if (remainder && isSigned(element) && x.isOnVulkan())
    return (x - x.with<arith::DivSIOp>(y) * y).unless(byZero, x);
  if (remainder)
    return (isSigned(element) ? x.with<arith::RemSIOp>(y)
                              : x.with<arith::RemUIOp>(y))
        .unless(byZero, x);
  return (isSigned(element) ? x.with<arith::DivSIOp>(y)
                            : x.with<arith::DivUIOp>(y))
      .unless(byZero, -1);
}

static Lanes shift(Function direction, Type element, Lanes x, Lanes count) {
  Lanes last = x.like(x.width() - 1);
  Lanes safe = count.with<arith::MinUIOp>(last);
  if (direction == Function::ShiftRight && isSigned(element))
    return x >> safe;
  Lanes shifted = direction == Function::ShiftLeft
                      ? x << safe
                      : x.with<arith::ShRUIOp>(safe);
  return shifted.unless(count.compare(CmpIPredicate::ugt, last), 0);
}

static Lanes dot(CallOp call, Lanes x, Lanes y) {
  auto product = [&](int position) {
    auto byteOf = [&](unsigned side, Lanes word) {
      return isSigned(elementType(call.getOperand(side)))
                 ? (word << (24 - 8 * position)) >> 24
                 : (word >> 8 * position) & 0xFF;
    };
    Lanes first = byteOf(0, x);
    return first * byteOf(1, y);
  };
  Lanes sum = product(0);
  for (int position = 1; position < 4; ++position)
    sum = sum + product(position);
  return sum;
}

/// On x86 three instructions, of which two depend on `x`; one if either operand
/// is a constant.
static Lanes extreme(Function which, Type element, Lanes x, Lanes y) {
  if (x.hasExtremes())
    return which == Function::Max ? x.with<arith::MaximumFOp>(y)
                                  : x.with<arith::MinimumFOp>(y);
  if (matchPattern(x, m_Constant()))
    std::swap(x, y);
  Lanes loses = which == Function::Max ? lessThan(element, x, y)
                                       : lessThan(element, y, x);
  if (x.isFloat() && x.isOnGpu())
    return x.unless(loses | y.isNan(), y);
  Lanes result = x.unless(loses, y);
  if (!x.isFloat())
    return result;
  // A NaN of all ones turns the selection into an `or` with its mask.
  APFloat nan = APFloat::getAllOnesValue(
      cast<FloatType>(x.element()).getFloatSemantics());
  return result.unless(y.isNan(), x.splat(FloatAttr::get(x.element(), nan)));
}

/// Small whole exponents are common enough to be spared the general power.
static std::optional<Lanes> smallPower(Operation *op, Lanes x) {
  auto call = dyn_cast<CallOp>(op);
  FloatAttr exponent;
  if (!call || call.getCallee() != Function::Pow ||
      !matchPattern(call.getInputs().back(), m_Constant(&exponent)))
    return std::nullopt;
  if (exponent.getValueAsDouble() == 2)
    return x * x;
  if (exponent.getValueAsDouble() == 3)
    return x * x * x;
  return std::nullopt;
}

/// The functions whose result needs rounding.
static Lanes inexactCall(CallOp call, Lanes x, Lanes y) {
  switch (call.getCallee()) {
  case Function::Sub:
    return x - y;
  case Function::Div:
    return x / y;
  case Function::Exp:
    return emitExp(x);
  case Function::Expm1:
    return emitExpm1(x);
  case Function::Log:
    return emitLog(x);
  case Function::Log1p:
    return emitLog1p(x);
  case Function::Pow:
    return x.with<math::PowFOp>(y);
  case Function::Rsqrt:
    return x.like(1) / x.apply<math::SqrtOp>();
  case Function::Cos:
    return emitCos(x);
  case Function::Tan:
    return x.apply<math::TanOp>();
  case Function::Tanh:
    return emitTanh(x);
  case Function::Erf:
    return emitErf(x);
  case Function::Erfc:
    return x.apply<math::ErfcOp>();
  case Function::Atan2:
    return x.with<math::Atan2Op>(y);
  default:
    llvm_unreachable("the function is exact");
  }
}

static Lanes emitCall(CallOp call, ArrayRef<Lanes> operands) {
  Type element = elementType(call.getInputs().back());
  Type result = elementType(call);
  Lanes x = operands.front(), y = operands.back();
  switch (call.getCallee()) {
  case Function::Select:
    return y.unless(x, operands[1]);
  case Function::Max:
  case Function::Min:
    return extreme(call.getCallee(), element, x, y);
  case Function::Neg:
    return -x;
  case Function::Abs:
    return magnitude(element, x);
  case Function::Quotient:
    return divideIntegers(element, x, y, /*remainder=*/false);
  case Function::Equal:
    return x.equals(y);
  case Function::LessEqual:
    return x.isFloat() ? x.compare(CmpFPredicate::OLE, y)
                       : lessThan(element, y, x) ^ 1;
  case Function::Not:
    return x ^ -1;
  case Function::And:
    return x & y;
  case Function::Or:
    return x | y;
  case Function::Xor:
    return x ^ y;
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(call.getCallee(), element, x, y);
  case Function::Floor:
    return x.apply<math::FloorOp>();
  case Function::Ceil:
    return x.apply<math::CeilOp>();
  case Function::Trunc:
    return x.apply<math::TruncOp>();
  case Function::Round:
    return x.apply<math::RoundOp>();
  case Function::RoundEven:
    return x.apply<math::RoundEvenOp>();
  case Function::CopySign:
    return x.with<math::CopySignOp>(y);
  case Function::Dot:
    return dot(call, x, y);
  case Function::Bitcast:
    return loadAs(result, storeAs(element, x).bitcast(storageType(result)));
  default:
    return roundTo(result, inexactCall(call, x, y));
  }
}

Value ScalarEmitter::constant(TypedAttr value) {
  Type type = computeType(value.getType());
  if (auto integer = dyn_cast<IntegerAttr>(value))
    value = b.getIntegerAttr(type, integer.getValue());
  else if (type != value.getType())
    value = b.getFloatAttr(type, cast<FloatAttr>(value).getValueAsDouble());
  return arith::ConstantOp::create(b, loc, value);
}

Value ScalarEmitter::pointwise(Operation *op, ValueRange operands) {
  SmallVector<Lanes, 3> all;
  for (Value operand : operands)
    all.emplace_back(b, loc, operand, arithmeticOf(gpu));
  Lanes x = all.front(), y = all.back();
  Type from = elementType(op->getOperands().back());
  Type to = elementType(op->getResult(0));
  if (std::optional<Lanes> power = smallPower(op, x))
    return roundTo(to, *power);
  if (gpu && x.isFloat()) {
    if (std::optional<Lanes> exact = emitExactOnGpu(op, x, y))
      return *exact;
    if (std::optional<Lanes> lean = emitLeanOnGpu(op, x, y))
      return roundTo(to, *lean);
    if (std::optional<Lanes> inexact = emitInexactOnGpu(op, x, y))
      return roundTo(to, *inexact);
  }
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](Exp2Op) { return roundTo(to, emitExp2(x)); })
      .Case([&](Log2Op) { return roundTo(to, emitLog2(x)); })
      .Case([&](SinOp) { return roundTo(to, emitSin(x)); })
      .Case([&](RecipOp) { return roundTo(to, x.like(1) / x); })
      .Case([&](SqrtOp) { return roundTo(to, x.apply<math::SqrtOp>()); })
      .Case([&](AddOp) { return roundTo(to, sum(x, y)); })
      .Case([&](MulOp) {
        bool masks = x.element() != y.element();
        return masks ? product(x, y) : roundTo(to, product(x, y));
      })
      .Case([&](ModOp) {
        return x.isFloat() ? x.with<arith::RemFOp>(y)
                           : divideIntegers(to, x, y, /*remainder=*/true);
      })
      .Case([&](LessThanOp) { return lessThan(from, x, y); })
      .Case([&](CastOp) { return convert(from, to, x); })
      .Case([&](CallOp call) { return emitCall(call, all); });
}

Value ScalarEmitter::add(Type, Value lhs, Value rhs) {
  return sum({b, loc, lhs}, {b, loc, rhs});
}

Value ScalarEmitter::max(Type element, Value lhs, Value rhs) {
  Lanes x(b, loc, lhs, arithmeticOf(gpu));
  return extreme(Function::Max, element, x, x.holding(rhs));
}

Value ScalarEmitter::round(Type element, Value value) {
  return roundTo(element, {b, loc, value, arithmeticOf(gpu)});
}

Value ScalarEmitter::fromStorage(Type element, Value stored) {
  return loadAs(element, {b, loc, stored, arithmeticOf(gpu)});
}

Value ScalarEmitter::toStorage(Type element, Value value) {
  return storeAs(element, {b, loc, value, arithmeticOf(gpu)});
}
