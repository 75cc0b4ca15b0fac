#include "Luminal/Dialect/Scalar.h"

#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <cstring>

using namespace mlir;
using namespace mlir::luminal;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();

static Scalar real(double value) { return Scalar::ofReal(value); }
static Scalar truth(bool value) { return Scalar::ofInteger(value); }

static APFloat convert(APFloat value, const llvm::fltSemantics &semantics) {
  bool inexact = false;
  value.convert(semantics, APFloat::rmNearestTiesToEven, &inexact);
  return value;
}

Scalar Scalar::of(TypedAttr number) {
  if (auto value = dyn_cast<FloatAttr>(number))
    return ofReal(value.getValueAsDouble());
  return ScalarType(number.getType())
      .wrap(cast<IntegerAttr>(number).getValue().getZExtValue());
}

ScalarType::ScalarType(Type element)
    : type(element), bitWidth(element.getIntOrFloatBitWidth()),
      hasSign(element.isSignlessInteger() && bitWidth > 1) {
  if (auto real = dyn_cast<FloatType>(element))
    semantics = &real.getFloatSemantics();
}

Scalar ScalarType::wrap(uint64_t bits) const {
  return Scalar::ofInteger(
      hasSign ? llvm::SignExtend64(bits, bitWidth)
              : static_cast<int64_t>(bits & llvm::maxUIntN(bitWidth)));
}

Scalar ScalarType::fromBits(uint64_t bits) const {
  if (!isFloat())
    return wrap(bits);
  if (bitWidth == 64)
    return real(std::bit_cast<double>(bits));
  if (bitWidth == 32)
    return real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return real(APFloat(*semantics, APInt(16, bits & 0xFFFF)).convertToDouble());
}

uint64_t ScalarType::toBits(Scalar value) const {
  if (!isFloat() || bitWidth == 64)
    return value.integer() & llvm::maxUIntN(bitWidth);
  if (bitWidth == 32)
    return std::bit_cast<uint32_t>(static_cast<float>(value.real()));
  return convert(APFloat(value.real()), *semantics)
      .bitcastToAPInt()
      .getZExtValue();
}

Scalar ScalarType::round(Scalar value) const { return fromBits(toBits(value)); }

Scalar ScalarType::cast(Scalar value, const ScalarType &from) const {
  if (isBool())
    return truth(from.toDouble(value) != 0);
  if (isFloat() == from.isFloat())
    return round(value);
  if (isFloat()) {
    APFloat nearest(*semantics);
    nearest.convertFromAPInt(APInt(64, value.integer()), from.hasSign,
                             APFloat::rmNearestTiesToEven);
    return real(nearest.convertToDouble());
  }
  // This conversion saturates, and makes 0 of NaN.
  llvm::APSInt whole(bitWidth, !hasSign);
  bool exact = false;
  APFloat(value.real()).convertToInteger(whole, APFloat::rmTowardZero, &exact);
  return wrap(whole.getZExtValue());
}

template <typename Word>
static uint64_t loadWord(const void *array, int64_t index) {
  Word word = 0;
  std::memcpy(&word, static_cast<const char *>(array) + index * sizeof(Word),
              sizeof(Word));
  return word;
}

Scalar ScalarType::load(const void *array, int64_t index) const {
  switch (bitWidth) {
  case 1:
    return truth(loadWord<uint8_t>(array, index));
  case 8:
    return fromBits(loadWord<uint8_t>(array, index));
  case 16:
    return fromBits(loadWord<uint16_t>(array, index));
  case 32:
    return fromBits(loadWord<uint32_t>(array, index));
  default:
    return fromBits(loadWord<uint64_t>(array, index));
  }
}

void ScalarType::store(void *array, int64_t index, Scalar value) const {
  static_assert(std::endian::native == std::endian::little);
  uint64_t bits = toBits(value);
  size_t size = llvm::divideCeil(bitWidth, 8);
  std::memcpy(static_cast<char *>(array) + index * size, &bits, size);
}

TypedAttr ScalarType::toAttribute(Scalar value) const {
  APInt bits(bitWidth, toBits(value));
  if (isFloat())
    return FloatAttr::get(type, APFloat(*semantics, bits));
  return IntegerAttr::get(type, bits);
}

double ScalarType::toDouble(Scalar value) const {
  if (isFloat())
    return value.real();
  return hasSign ? static_cast<double>(value.integer())
                 : static_cast<double>(static_cast<uint64_t>(value.integer()));
}

int64_t ScalarType::toIndex(Scalar value) const {
  return !hasSign && value.integer() < 0 ? INT64_MAX : value.integer();
}

Scalar ScalarType::lowest() const {
  if (isFloat())
    return real(-kInfinity);
  return Scalar::ofInteger(hasSign ? llvm::minIntN(bitWidth) : 0);
}

Scalar ScalarType::highest() const {
  return isFloat() ? real(kInfinity) : wrap(~lowest().integer());
}

bool ScalarType::less(Scalar lhs, Scalar rhs) const {
  if (isFloat())
    return lhs.real() < rhs.real();
  if (hasSign)
    return lhs.integer() < rhs.integer();
  return static_cast<uint64_t>(lhs.integer()) <
         static_cast<uint64_t>(rhs.integer());
}

Scalar ScalarType::add(Scalar lhs, Scalar rhs) const {
  if (isFloat())
    return real(lhs.real() + rhs.real());
  if (isBool())
    return truth(lhs.integer() || rhs.integer());
  return wrap(static_cast<uint64_t>(lhs.integer()) + rhs.integer());
}

static bool isNan(const ScalarType &type, Scalar value) {
  return type.isFloat() && std::isnan(value.real());
}

Scalar ScalarType::max(Scalar lhs, Scalar rhs) const {
  return less(lhs, rhs) || isNan(*this, rhs) ? rhs : lhs;
}

static bool equal(const ScalarType &type, Scalar a, Scalar b) {
  return type.isFloat() ? a.real() == b.real() : a == b;
}

static uint64_t quotient(const ScalarType &type, int64_t a, int64_t b) {
  if (b == 0)
    return UINT64_MAX;
  if (!type.isSigned())
    return static_cast<uint64_t>(a) / static_cast<uint64_t>(b);
  return b == -1 ? -static_cast<uint64_t>(a) : a / b;
}

static Scalar remainder(const ScalarType &type, Scalar a, Scalar b) {
  if (type.isFloat())
    return real(std::fmod(a.real(), b.real()));
  return type.wrap(a.integer() -
                   quotient(type, a.integer(), b.integer()) * b.integer());
}

/// A function of one operand ignores `b`.
static uint64_t callOnIntegers(Function callee, const ScalarType &type,
                               uint64_t a, uint64_t b) {
  bool negative = type.isSigned() && static_cast<int64_t>(a) < 0;
  uint64_t sign = negative ? UINT64_MAX : 0;
  switch (callee) {
  case Function::Neg:
    return -a;
  case Function::Sub:
    return a - b;
  case Function::Abs:
    return negative ? -a : a;
  case Function::Quotient:
    return quotient(type, static_cast<int64_t>(a), static_cast<int64_t>(b));
  case Function::Not:
    return ~a;
  case Function::And:
    return a & b;
  case Function::Or:
    return a | b;
  case Function::Xor:
    return a ^ b;
  case Function::ShiftLeft:
    return b < type.width() ? a << b : 0;
  case Function::ShiftRight:
    return b < type.width() ? ((a ^ sign) >> b) ^ sign : sign;
  default:
    llvm_unreachable("not a function of integers");
  }
}

/// A function of one operand ignores `b`.
static double callOnFloats(Function callee, double a, double b) {
  switch (callee) {
  case Function::Neg:
    return -a;
  case Function::Sub:
    return a - b;
  case Function::Abs:
    return std::fabs(a);
  case Function::Div:
    return a / b;
  case Function::Floor:
    return std::floor(a);
  case Function::Ceil:
    return std::ceil(a);
  case Function::Trunc:
    return std::trunc(a);
  case Function::Round:
    return std::round(a);
  case Function::RoundEven:
    return std::nearbyint(a);
  case Function::CopySign:
    return std::copysign(a, b);
  case Function::Exp:
    return std::exp(a);
  case Function::Expm1:
    return std::expm1(a);
  case Function::Log:
    return std::log(a);
  case Function::Log1p:
    return std::log1p(a);
  case Function::Pow:
    return std::pow(a, b);
  case Function::Rsqrt:
    return 1 / std::sqrt(a);
  case Function::Cos:
    return std::cos(a);
  case Function::Tan:
    return std::tan(a);
  case Function::Tanh:
    return std::tanh(a);
  case Function::Erf:
    return std::erf(a);
  case Function::Erfc:
    return std::erfc(a);
  case Function::Atan2:
    return std::atan2(a, b);
  default:
    llvm_unreachable("not a function of floats");
  }
}

ScalarFunction::Kind ScalarFunction::kindOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, Kind>(op)
      .Case([](Exp2Op) { return Kind::Exp2; })
      .Case([](Log2Op) { return Kind::Log2; })
      .Case([](SinOp) { return Kind::Sin; })
      .Case([](RecipOp) { return Kind::Recip; })
      .Case([](SqrtOp) { return Kind::Sqrt; })
      .Case([](AddOp) { return Kind::Add; })
      .Case([](MulOp) { return Kind::Mul; })
      .Case([](ModOp) { return Kind::Mod; })
      .Case([](LessThanOp) { return Kind::LessThan; })
      .Case([](CastOp) { return Kind::Cast; })
      .Case([](CallOp) { return Kind::Call; });
}

ScalarFunction::ScalarFunction(Operation *op)
    : kind(kindOf(op)), first(elementType(op->getOperands().front())),
      last(elementType(op->getOperands().back())),
      result(elementType(op->getResult(0))) {
  if (auto call = dyn_cast<CallOp>(op))
    callee = call.getCallee();
}

Scalar ScalarFunction::multiply(Scalar a, Scalar b) const {
  if (first.isBool())
    return a.integer() ? b : Scalar();
  if (last.isBool())
    return b.integer() ? a : Scalar();
  if (result.isFloat())
    return real(a.real() * b.real());
  return result.wrap(static_cast<uint64_t>(a.integer()) * b.integer());
}

static int64_t byteOf(const ScalarType &type, Scalar word, unsigned position) {
  int64_t byte = (word.integer() >> 8 * position) & 0xFF;
  return type.isSigned() ? llvm::SignExtend64<8>(byte) : byte;
}

Scalar ScalarFunction::call(ArrayRef<Scalar> operands) const {
  Scalar a = operands.front(), b = operands.back();
  switch (callee) {
  case Function::Select:
    return operands[a.integer() ? 1 : 2];
  case Function::Max:
    return last.max(a, b);
  case Function::Min:
    return last.less(b, a) || isNan(last, b) ? b : a;
  case Function::Equal:
    return truth(equal(last, a, b));
  case Function::LessEqual:
    return truth(last.less(a, b) || equal(last, a, b));
  case Function::Bitcast:
    return result.fromBits(last.toBits(a));
  case Function::Dot: {
    int64_t sum = 0;
    for (unsigned position = 0; position < 4; ++position)
      sum += byteOf(first, a, position) * byteOf(last, b, position);
    return Scalar::ofInteger(sum);
  }
  default:
    if (last.isFloat())
      return real(callOnFloats(callee, a.real(), b.real()));
    return last.wrap(callOnIntegers(callee, last, a.integer(), b.integer()));
  }
}

Scalar ScalarFunction::operator()(ArrayRef<Scalar> operands) const {
  Scalar a = operands.front(), b = operands.back();
  switch (kind) {
  case Kind::Exp2:
    return real(std::exp2(a.real()));
  case Kind::Log2:
    return real(std::log2(a.real()));
  case Kind::Sin:
    return real(std::sin(a.real()));
  case Kind::Recip:
    return real(1 / a.real());
  case Kind::Sqrt:
    return real(std::sqrt(a.real()));
  case Kind::Add:
    return result.add(a, b);
  case Kind::Mul:
    return multiply(a, b);
  case Kind::Mod:
    return remainder(result, a, b);
  case Kind::LessThan:
    return truth(last.less(a, b));
  case Kind::Cast:
    return result.cast(a, last);
  case Kind::Call:
    return call(operands);
  }
  llvm_unreachable("every kind is handled");
}
