// The `math` dialect. Functions that the scalar library lacks are written in
// ones that it has, in forms that keep their precision at the edges.

#include "Importer.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Above this, x * x + 1 and x * x - 1 round to x * x in every type.
constexpr double kLarge = 1e9;
/// Powers up to this are products, whose error stays within a few roundings.
constexpr int64_t kMaxProductPower = 8;

namespace {

/// An array with its builder, so that formulas read as formulas.
struct Number {
  Number with(const Array &other) const { return {b, other}; }
  Number with(double value) const { return with(array.number(value)); }
  Number call(Function function) const {
    return with(b->call(function, array));
  }
  Number call(Function function, const Number &y) const {
    return with(b->call(function, {array, y.array}));
  }
  Number abs() const { return call(Function::Abs); }
  Number sqrt() const { return with(b->unary<SqrtOp>(array)); }
  Number withSignOf(const Number &y) const {
    return call(Function::CopySign, y);
  }
  Number choose(const Number &yes, const Number &no) const {
    return with(b->select(array, yes.array, no.array));
  }

  Number operator+(const Number &y) const {
    return with(b->add(array, y.array));
  }
  Number operator-(const Number &y) const {
    return with(b->sub(array, y.array));
  }
  Number operator*(const Number &y) const {
    return with(b->mul(array, y.array));
  }
  Number operator/(const Number &y) const { return call(Function::Div, y); }
  Number operator<(const Number &y) const {
    return with(b->less(array, y.array));
  }
  Number operator+(double y) const { return *this + with(y); }
  Number operator*(double y) const { return *this * with(y); }
  Number operator<(double y) const { return *this < with(y); }

  Number operator&(const Number &y) const {
    return with(b->bitAnd(array, y.array));
  }
  Number bits(uint64_t value) const {
    return with(array.integer(int64_t(value)));
  }
  Number operator&(uint64_t y) const { return *this & bits(y); }
  Number operator>>(unsigned y) const {
    return call(Function::ShiftRight, bits(y));
  }
  Number operator~() const { return with(b->bitNot(array)); }
  Number operator==(const Number &y) const {
    return with(b->equal(array, y.array));
  }

  ArrayBuilder *b;
  Array array;
};

using Formula = Number (*)(Number);

} // namespace

static Number otherSide(Number x) {
  Number below = x.with(1) - x;
  return (below * (x + 1)).sqrt();
}

static Number arcsine(Number x) {
  return x.call(Function::Atan2, otherSide(x));
}

static Number arccosine(Number x) {
  return otherSide(x).call(Function::Atan2, x);
}

static Number arctangent(Number x) {
  return x.call(Function::Atan2, x.with(1));
}

/// exp(|x|) / 2, which is finite for some x where exp(|x|) is not.
static Number halfExp(Number x) {
  Number root = (x.abs() * 0.5).call(Function::Exp);
  return root * 0.5 * root;
}

static Number hyperbolicSine(Number x) {
  Number grown = x.abs().call(Function::Expm1);
  Number small = (grown + grown / (grown + 1)) * 0.5, large = halfExp(x);
  return (x.abs() < 20).choose(small, large).withSignOf(x);
}

static Number hyperbolicCosine(Number x) {
  Number half = halfExp(x);
  return half + x.with(0.25) / half;
}

static Number logOfTwice(Number x) {
  return x.call(Function::Log) + std::numbers::ln2;
}

static Number areaSine(Number x) {
  Number size = x.abs(), square = size * size;
  Number small =
      (size + square / ((square + 1).sqrt() + 1)).call(Function::Log1p);
  Number large = logOfTwice(size);
  return (size < kLarge).choose(small, large).withSignOf(x);
}

static Number areaCosine(Number x) {
  Number above = x + -1, root = above.sqrt();
  Number small = (above + root * (x + 1).sqrt()).call(Function::Log1p);
  Number large = logOfTwice(x);
  return (x < kLarge).choose(small, large);
}

static Number areaTangent(Number x) {
  Number size = x.abs(), rest = x.with(1) - size;
  return ((size * 2 / rest).call(Function::Log1p) * 0.5).withSignOf(x);
}

/// One Newton step repairs the rounding of 1/3, except at 0 and infinity.
static Number cubeRoot(Number x) {
  Number size = x.abs(), root = size.call(Function::Pow, x.with(1.0 / 3));
  Number better = root + (size / (root * root) - root) * (1.0 / 3);
  return (better < kInfinity).choose(better, root).withSignOf(x);
}

static Number decimalLog(Number x) {
  return x.with(x.b->unary<Log2Op>(x.array)) *
         (std::numbers::ln2 / std::numbers::ln10);
}

/// `x` is unsigned in these three.
static Number countOnes(Number x) {
  x = x - ((x >> 1) & 0x5555555555555555);
  Number low = x & 0x3333333333333333;
  x = low + ((x >> 2) & 0x3333333333333333);
  x = (x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F;
  return (x * x.bits(0x0101010101010101)) >> (x.array.width() - 8);
}

static Number countLeadingZeros(Number x) {
  for (unsigned shift = 1; shift < x.array.width(); shift *= 2)
    x = x.call(Function::Or, x >> shift);
  return countOnes(~x);
}

static Number countTrailingZeros(Number x) {
  Number below = x - x.bits(1);
  return countOnes(~x & below);
}

static Number product(Number x, uint64_t power) {
  Array result = identity(Combiner::Mul, x.array.element());
  for (; power > 0; power /= 2, x = x * x)
    if (power % 2)
      result = x.b->combine(Combiner::Mul, result, x.array);
  return x.with(x.b->broadcast(result, x.array.shape()));
}

static Number floatPower(Number x, Number y) {
  double power = y.array.asFloat().value_or(-1);
  if (power >= 0 && power <= kMaxProductPower && power == std::floor(power))
    return product(x, uint64_t(power));
  return x.call(Function::Pow, y);
}

/// The sign comes from the integer, whose last bit a float may lose.
static Number floatToIntegerPower(Number x, Number n) {
  Number y = x.with(x.b->convert(n.array, x.array.element()));
  std::optional<int64_t> power = n.array.asInteger();
  if (power && llvm::isInt<24>(*power))
    return floatPower(x, x.with(double(*power)));
  Number size = x.abs().call(Function::Pow, y), odd = size.withSignOf(x);
  return ((n & 1) == n.bits(0)).choose(size, odd);
}

static Number integerPower(Number x, Number n) {
  if (int64_t power = n.array.asInteger().value_or(-1); power >= 0)
    return product(x, power);
  Number result = x.bits(1), square = x;
  int64_t largest = x.b->range(n.array).high;
  for (unsigned bit = 0; bit == 0 || (largest >> bit) > 0; ++bit) {
    Number more = result * square;
    result = ((n & (uint64_t(1) << bit)) == n.bits(0)).choose(result, more);
    square = square * square;
  }
  // Only 1 and -1 have a negative power that is not a fraction.
  Number fraction = (x.abs() == x.bits(1)).choose(result, x.bits(0));
  return (n < n.bits(0)).choose(fraction, result);
}

static Number isNormal(Number x) {
  APFloat least = APFloat::getSmallestNormalized(
      cast<FloatType>(x.array.element()).getFloatSemantics());
  Number finite = x.abs() < kInfinity;
  return ~(x.abs() < least.convertToDouble()) & finite;
}

static std::optional<Function> libraryFunction(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Function>>(op)
      .Case([](math::AbsFOp) { return Function::Abs; })
      .Case([](math::Atan2Op) { return Function::Atan2; })
      .Case([](math::CeilOp) { return Function::Ceil; })
      .Case([](math::CopySignOp) { return Function::CopySign; })
      .Case([](math::CosOp) { return Function::Cos; })
      .Case([](math::ErfOp) { return Function::Erf; })
      .Case([](math::ErfcOp) { return Function::Erfc; })
      .Case([](math::ExpOp) { return Function::Exp; })
      .Case([](math::ExpM1Op) { return Function::Expm1; })
      .Case([](math::FloorOp) { return Function::Floor; })
      .Case([](math::LogOp) { return Function::Log; })
      .Case([](math::Log1pOp) { return Function::Log1p; })
      .Case([](math::RoundOp) { return Function::Round; })
      .Case([](math::RoundEvenOp) { return Function::RoundEven; })
      .Case([](math::RsqrtOp) { return Function::Rsqrt; })
      .Case([](math::TanOp) { return Function::Tan; })
      .Case([](math::TanhOp) { return Function::Tanh; })
      .Case([](math::TruncOp) { return Function::Trunc; })
      .Default(std::nullopt);
}

static Formula floatFormula(Operation *op) {
  return TypeSwitch<Operation *, Formula>(op)
      .Case([](math::AsinOp) { return arcsine; })
      .Case([](math::AcosOp) { return arccosine; })
      .Case([](math::AtanOp) { return arctangent; })
      .Case([](math::SinhOp) { return hyperbolicSine; })
      .Case([](math::CoshOp) { return hyperbolicCosine; })
      .Case([](math::AsinhOp) { return areaSine; })
      .Case([](math::AcoshOp) { return areaCosine; })
      .Case([](math::AtanhOp) { return areaTangent; })
      .Case([](math::CbrtOp) { return cubeRoot; })
      .Case([](math::Log10Op) { return decimalLog; })
      .Default(nullptr);
}

static Formula bitFormula(Operation *op) {
  return TypeSwitch<Operation *, Formula>(op)
      .Case([](math::CtPopOp) { return countOnes; })
      .Case([](math::CountLeadingZerosOp) { return countLeadingZeros; })
      .Case([](math::CountTrailingZerosOp) { return countTrailingZeros; })
      .Default(nullptr);
}

/// The result of `op`, perhaps in a wider type, or nothing if it is unknown.
static std::optional<Array> compute(ArrayBuilder &b, Operation *op,
                                    ArrayRef<Array> in) {
  // A formula of several steps rounds to a narrow float only once.
  auto wide = [&](unsigned operand, bool twice = false) {
    Builder types(op->getContext());
    bool isDouble = in[operand].width() >= (twice ? 32 : 64);
    return Number{&b, b.convert(in[operand], isDouble ? types.getF64Type()
                                                      : types.getF32Type())};
  };
  auto integer = [&](unsigned operand) {
    return Number{&b, asSigned(b, in[operand])};
  };
  Number x{&b, in[0]};
  if (std::optional<Function> function = libraryFunction(op))
    return b.call(*function, in);
  if (Formula formula = floatFormula(op))
    return formula(wide(0)).array;
  if (Formula formula = bitFormula(op)) {
    if (in[0].isBool())
      return isa<math::CtPopOp>(op) ? in[0] : b.bitNot(in[0]);
    return formula(x.with(asUnsigned(b, in[0]))).array;
  }
  return TypeSwitch<Operation *, std::optional<Array>>(op)
      .Case([&](math::Exp2Op) { return b.unary<Exp2Op>(in[0]); })
      .Case([&](math::Log2Op) { return b.unary<Log2Op>(in[0]); })
      .Case([&](math::SinOp) { return b.unary<SinOp>(in[0]); })
      .Case([&](math::SqrtOp) { return x.sqrt().array; })
      .Case([&](math::AbsIOp) { return integer(0).abs().array; })
      .Case([&](math::PowFOp) {
        Number base = wide(0);
        return floatPower(base, wide(1)).array;
      })
      .Case([&](math::FPowIOp) {
        Number base = wide(0);
        return floatToIntegerPower(base, integer(1)).array;
      })
      .Case([&](math::IPowIOp) {
        Number base = integer(0);
        return integerPower(base, integer(1)).array;
      })
      .Case([&](math::FmaOp) {
        Number factor = wide(0, true), exact = factor * wide(1, true);
        return (exact + wide(2, true)).array;
      })
      .Case([&](math::ClampFOp) { return b.max(b.min(in[0], in[2]), in[1]); })
      .Case([&](math::IsNaNOp) { return b.isNaN(in[0]); })
      .Case([&](math::IsInfOp) { return (x.abs() == x.with(kInfinity)).array; })
      .Case([&](math::IsFiniteOp) { return (x.abs() < kInfinity).array; })
      .Case([&](math::IsNormalOp) { return isNormal(x).array; })
      .Default(std::nullopt);
}

bool importing::isMathOp(Operation *op) {
  return isa_and_present<math::MathDialect>(op->getDialect());
}

Results importing::importMath(Importer &importer, Operation *op) {
  ArrayBuilder &b = importer.builder;
  Arrays in = importer.getAll(op->getOperands());
  if (isa<math::SincosOp>(op))
    return Arrays{b.unary<SinOp>(in[0]), b.call(Function::Cos, in)};
  std::optional<Array> result = compute(b, op, in);
  if (!result)
    return refuseUnknown(op);
  Type element = convertElementType(op->getResult(0).getType());
  return Arrays{b.broadcast(truncate(b, *result, element), commonShape(in))};
}
