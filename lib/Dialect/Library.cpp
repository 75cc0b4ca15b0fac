// The exact functions of the scalar library: choice, rounding and bits.

#include "Luminal/Dialect/Library.h"

#include "Formula.h"

#include <cmath>

namespace mlir::luminal::library {

//===----------------------------------------------------------------------===//
// Choice and sign
//===----------------------------------------------------------------------===//

Formula select(Formula condition, Formula a, Formula b) {
  if (!a.type().isFloat())
    return condition * a + (!condition) * b;
  // The side left out must be -0, the only zero that changes no sum.
  return -(condition * -a) - (!condition) * -b;
}

Formula isNan(Formula x) { return !((x < kInfinity) | (x > -kInfinity)); }

Formula isOrdinary(Formula x) {
  return (x < kInfinity) & (x > -kInfinity) & ((x < 0) | (x > 0));
}

/// `holds`, but false if either operand is NaN.
static Formula ifOrdered(Formula holds, Formula a, Formula b) {
  return a.type().isFloat() ? holds & !(isNan(a) | isNan(b)) : holds;
}

Formula equal(Formula a, Formula b) {
  return ifOrdered(!((a < b) | (b < a)), a, b);
}

Formula lessEqual(Formula a, Formula b) { return ifOrdered(!(b < a), a, b); }

Formula max(Formula a, Formula b) {
  return select(a.type().isFloat() ? (a < b) | isNan(b) : a < b, b, a);
}

Formula min(Formula a, Formula b) {
  return select(a.type().isFloat() ? (b < a) | isNan(b) : b < a, b, a);
}

Formula signBit(Formula x) {
  return x.type().isFloat() ? (x < 0) | (x.recip() < 0) : x < 0;
}

Formula negateIf(Formula condition, Formula x) {
  return x * (condition.to(x.element()) * -2 + 1);
}

Formula abs(Formula x) { return negateIf(signBit(x), x); }

Formula copySign(Formula magnitude, Formula sign) {
  return negateIf(signBit(sign), abs(magnitude));
}

//===----------------------------------------------------------------------===//
// Rounding
//===----------------------------------------------------------------------===//

/// The part after the point, with the sign of x. An infinity has none.
static Formula fraction(Formula x) { return isOrdinary(x) * (x % 1); }

/// x without its fraction, and then one further from zero where `away` holds.
static Formula roundAwayIf(Formula away, Formula x) {
  Formula size = abs(x);
  return negateIf(signBit(x), size - fraction(size) + away.to(x.element()));
}

static Formula trunc(Formula x) { return copySign(x - fraction(x), x); }
static Formula floor(Formula x) { return roundAwayIf(fraction(x) < 0, x); }
static Formula ceil(Formula x) { return roundAwayIf(fraction(x) > 0, x); }

static Formula round(Formula x) {
  return roundAwayIf(!(fraction(abs(x)) < 0.5), x);
}

static Formula roundEven(Formula x) {
  Formula phase = abs(x) % 2;
  return roundAwayIf(((phase > 0.5) & (phase < 1)) | !(phase < 1.5), x);
}

Formula scale(Formula x, Formula n) {
  Formula half = (n - n % 2) * 0.5;
  return x * half.exp2() * (n - half).exp2();
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static Formula asUnsigned(Formula x) {
  return x.to(x.types().getIntegerType(x.type().width(), /*isSigned=*/false));
}

static Formula asSigned(Formula x) {
  return x.to(x.types().getIntegerType(x.type().width()));
}

static Formula bit(Formula x, unsigned position) {
  return x.like(x.type().wrap(uint64_t{1} << position));
}

/// Long division in digits that f32 can estimate. Each estimate errs low and
/// settles 19 bits. What then remains is a small multiple of b, which rounds.
static Formula unsignedQuotient(Formula a, Formula b) {
  Type real = a.types().getF32Type();
  Formula inverse = b.to(real).recip();
  Formula rest = a - a % b, total = a.like(0);
  for (unsigned bits = a.type().width(); bits > 19; bits -= 19) {
    Formula digit = (rest.to(real) * inverse * (1 - 0x1p-20)).to(a.element());
    total = total + digit;
    rest = rest - digit * b;
  }
  return total + (rest.to(real) * inverse + 0.5).to(a.element());
}

static Formula quotient(Formula a, Formula b) {
  Formula size = unsignedQuotient(asUnsigned(abs(a)), asUnsigned(abs(b)));
  Formula result = negateIf(!equal(a < 0, b < 0), size.to(a.element()));
  return select(equal(b, b.like(0)), a.like(-1), result);
}

static Formula bitNot(Formula x) { return x.type().isBool() ? !x : -x - 1; }

static Formula bitAnd(Formula a, Formula b) {
  if (a.type().isBool())
    return a & b;
  // Doubling brings each bit in turn to the sign.
  Formula x = asSigned(a), y = asSigned(b), result = x.like(0);
  for (unsigned position = a.type().width(); position--;) {
    result = result + ((x < 0) & (y < 0)) * bit(x, position);
    if (position) {
      x = x * 2;
      y = y * 2;
    }
  }
  return result.to(a.element());
}

static Formula bitOr(Formula a, Formula b) {
  return a.type().isBool() ? a | b : a + b - bitAnd(a, b);
}

static Formula bitXor(Formula a, Formula b) {
  return a.type().isBool() ? (a < b) | (b < a) : a + b - bitAnd(a, b) * 2;
}

static Formula isShortShift(Formula count) {
  return asUnsigned(count) < count.type().width();
}

/// 2^count without a sign, for a short shift.
static Formula shiftFactor(Formula count) {
  Formula n = asUnsigned(count);
  return n.to(n.types().getF32Type()).exp2().to(n.element());
}

static Formula shiftLeft(Formula x, Formula count) {
  return isShortShift(count) * (x * shiftFactor(count).to(x.element()));
}

static Formula shiftRight(Formula x, Formula count) {
  auto flipIfNegative = [&](Formula y) { return select(x < 0, bitNot(y), y); };
  Formula shifted =
      unsignedQuotient(asUnsigned(flipIfNegative(x)), shiftFactor(count));
  return flipIfNegative(isShortShift(count) * shifted.to(x.element()));
}

/// A byte of a word, as an `i32`. An `f32` holds it exactly at any position.
static Formula byteOf(Formula word, int position) {
  Formula bits = asUnsigned(word);
  double unit = std::ldexp(1, 8 * position);
  if (position < 3)
    bits = bits % (256 * unit);
  Formula alone = (bits - bits % unit).to(word.types().getF32Type());
  Formula byte = (alone * (1 / unit)).to(word.types().getI32Type());
  return word.type().isSigned() ? byte + (byte > 127) * byte.like(-256) : byte;
}

static Formula dot(Formula a, Formula b) {
  Formula sum = byteOf(a, 0) * byteOf(b, 0);
  for (int position = 1; position < 4; ++position)
    sum = sum + byteOf(a, position) * byteOf(b, position);
  return sum;
}

//===----------------------------------------------------------------------===//
// The bits of floats
//===----------------------------------------------------------------------===//

namespace {
/// The layout of a float type.
struct Format {
  explicit Format(Type type) {
    const llvm::fltSemantics &semantics =
        cast<FloatType>(type).getFloatSemantics();
    mantissaBits = static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1;
    bias = APFloat::semanticsMaxExponent(semantics);
  }
  /// The exponent field of infinity and NaN.
  int specialField() const { return 2 * bias + 1; }

  int mantissaBits;
  int bias;
};
} // namespace

/// The type that a float is computed in.
static Type widened(Type type) {
  return type.isF64() ? type : Float32Type::get(type.getContext());
}

/// The bits of a float as a signed integer. Every NaN is the positive quiet
/// one.
static Formula encode(Formula narrow) {
  Format format(narrow.element());
  unsigned width = narrow.type().width();
  Type integer = narrow.types().getIntegerType(width);
  Formula x = narrow.to(widened(narrow.element())), size = abs(x);
  // Just below a power of two, the logarithm rounds up to a whole number.
  Formula guess = floor(min(size.log2(), x.like(format.bias)));
  Formula exponent = max(guess - (size < guess.exp2()).to(x.element()),
                         x.like(1 - format.bias));
  // The leading one of a normal number carries into the exponent's field.
  Formula significand =
      roundEven(scale(size, -exponent + format.mantissaBits)).to(integer);
  Formula unit = bit(significand, format.mantissaBits);
  Formula finite =
      (exponent + (format.bias - 1)).to(integer) * unit + significand;
  Formula special = unit * format.specialField() +
                    isNan(x) * bit(unit, format.mantissaBits - 1);
  return select(size < kInfinity, finite, special) +
         signBit(x) * bit(unit, width - 1);
}

static Formula decode(Formula bits, Type type) {
  Format format(type);
  Type real = widened(type);
  Formula size =
      asUnsigned(bits) % bit(asUnsigned(bits), bits.type().width() - 1);
  Formula unit = bit(size, format.mantissaBits), mantissa = size % unit;
  Formula field =
      ((size - mantissa).to(real) * std::ldexp(1, -format.mantissaBits));
  Formula significand = (mantissa + (field > 0) * unit).to(real);
  Formula finite = scale(significand, max(field, field.like(1)) -
                                          (format.bias + format.mantissaBits));
  Formula special =
      select(mantissa > 0, field.like(kNan), field.like(kInfinity));
  Formula magnitude = select(field < format.specialField(), finite, special);
  return negateIf(asSigned(bits) < 0, magnitude).to(type);
}

static Formula bitcast(Formula x, Type type) {
  if (x.element() == type)
    return x;
  Formula bits = x.type().isFloat() ? encode(x) : x;
  return isa<FloatType>(type) ? decode(bits, type) : bits.to(type);
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

/// The functions that round more than once, on f32 or f64.
static Formula defineInexact(Function function, Formula a, Formula b) {
  switch (function) {
  case Function::Div:
    return div(a, b);
  case Function::Exp:
    return exp(a);
  case Function::Expm1:
    return expm1(a);
  case Function::Log:
    return log(a);
  case Function::Log1p:
    return log1p(a);
  case Function::Pow:
    return pow(a, b);
  case Function::Rsqrt:
    return a.sqrt().recip();
  case Function::Cos:
    return cos(a);
  case Function::Tan:
    return a.sin() * cos(a).recip();
  case Function::Tanh:
    return tanh(a);
  case Function::Erf:
    return erf(a);
  case Function::Erfc:
    return erfc(a);
  case Function::Atan2:
    return atan2(a, b);
  default:
    llvm_unreachable("the function is exact");
  }
}

static Formula define(Function function, ArrayRef<Formula> operands,
                      Type result) {
  Formula a = operands.front(), b = operands.back();
  switch (function) {
  case Function::Select:
    return select(a, operands[1], b);
  case Function::Max:
    return max(a, b);
  case Function::Min:
    return min(a, b);
  case Function::Neg:
    return -a;
  case Function::Sub:
    return a - b;
  case Function::Abs:
    return abs(a);
  case Function::Quotient:
    return quotient(a, b);
  case Function::Equal:
    return equal(a, b);
  case Function::LessEqual:
    return lessEqual(a, b);
  case Function::Not:
    return bitNot(a);
  case Function::And:
    return bitAnd(a, b);
  case Function::Or:
    return bitOr(a, b);
  case Function::Xor:
    return bitXor(a, b);
  case Function::ShiftLeft:
    return shiftLeft(a, b);
  case Function::ShiftRight:
    return shiftRight(a, b);
  case Function::Floor:
    return floor(a);
  case Function::Ceil:
    return ceil(a);
  case Function::Trunc:
    return trunc(a);
  case Function::Round:
    return round(a);
  case Function::RoundEven:
    return roundEven(a);
  case Function::CopySign:
    return copySign(a, b);
  case Function::Bitcast:
    return bitcast(a, result);
  case Function::Dot:
    return dot(a, b);
  default:
    a = a.to(widened(result));
    b = operands.size() == 1 ? a : b.to(widened(result));
    return defineInexact(function, a, b).to(result);
  }
}

} // namespace mlir::luminal::library

mlir::Value mlir::luminal::expandCall(OpBuilder &builder, CallOp call) {
  library::Site site{builder, call.getLoc(), DenseMap<Attribute, Value>()};
  SmallVector<library::Formula, 3> operands;
  for (Value input : call.getInputs())
    operands.emplace_back(site, input);
  return library::define(call.getCallee(), operands, elementType(call))
      .getValue();
}
