// Float functions from what Vulkan promises: sums and products that are rounded
// to nearest, a quotient within 2.5 ulp, and a `math.fma` that need not fuse.
// Each uses no type wider than its operand.

#include "ScalarEmitterLanes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace mlir::luminal;
using arith::CmpFPredicate;
using arith::CmpIPredicate;
using std::numbers::inv_sqrtpi;
using std::numbers::ln2;
using std::numbers::log2e;
using std::numbers::pi;

namespace {
/// How an f32 or an f64 is encoded.
struct Format {
  explicit Format(Lanes x)
      : isDouble(x.width() == 64), mantissa(isDouble ? 52 : 23),
        bias(isDouble ? 1023 : 127) {}
  bool isDouble;
  int mantissa, bias;
};
} // namespace

static Lanes absolute(Lanes x) { return x.apply<math::AbsFOp>(); }
static Lanes isInfinite(Lanes x) { return absolute(x).equals(kInfinity); }
static Lanes hasSignBit(Lanes x) { return x.bits() < 0; }
static Lanes shiftDown(Lanes x, const auto &count) {
  return x.with<arith::ShRUIOp>(count);
}

static Lanes withSignOf(Lanes x, Lanes y) {
  APInt sign = APInt::getSignMask(x.width());
  return ((x.bits() & ~sign) | (y.bits() & sign)).bitcast(x.element());
}

/// The sum of `term(n) * x^n` over the first `count` values of n.
static Lanes series(Lanes x, int count, function_ref<double(int)> term) {
  return polynomial(x, llvm::map_to_vector(llvm::seq(count), term));
}
static double factorial(int n) { return n > 1 ? n * factorial(n - 1) : 1; }

/// 2^n for an integer n that makes it normal, in the type of `x`.
static Lanes powerOfTwo(Lanes n, Lanes x) {
  Format format(x);
  return ((n + format.bias) << format.mantissa).bitcast(x.element());
}

/// x * 2^n, for n up to twice the bias.
static Lanes scale(Lanes x, Lanes n) {
  Lanes half = n >> 1;
  return x * powerOfTwo(half, x) * powerOfTwo(n - half, x);
}

/// A small whole number as an integer of its width, and NaN as 0.
static Lanes asInteger(Lanes x) {
  return x.unless(x.isNan(), 0)
      .to<arith::FPToSIOp>(x.builder().getIntegerType(x.width()));
}

//===----------------------------------------------------------------------===//
// Exact functions
//===----------------------------------------------------------------------===//

/// A driver drops a conversion to f16 and back, so this rounds in f32.
Lanes luminal::roundToHalfOnGpu(Lanes x) {
  constexpr int kExponentMask = 0x7F800000, kLeastNormal = (127 - 14) << 23;
  Lanes exponent =
      (x.bits() & kExponentMask).with<arith::MaxSIOp>(kLeastNormal);
  Lanes ulp = exponent - (10 << 23), inverse = ulp.like(254 << 23) - ulp;
  Lanes ulps = (x * inverse.bitcast(x.element())).apply<math::RoundEvenOp>();
  return (x * kInfinity)
      .unless(absolute(x) < 65520, ulps * ulp.bitcast(x.element()));
}

/// `whole` with the sign of x, or x itself where it can have no fraction.
static Lanes asRoundingOf(Lanes whole, Lanes x) {
  return x.unless(absolute(x) < std::ldexp(1, Format(x).mantissa),
                  withSignOf(whole, x));
}

static Lanes roundAway(Lanes x) {
  Lanes size = absolute(x), below = size.apply<math::FloorOp>();
  return asRoundingOf((below + 1).unless(size - below < 0.5, below), x);
}

/// On some CPUs, lavapipe's instruction for `f64` rounds 1.5 to 1.
static Lanes roundEven(Lanes x) {
  if (!Format(x).isDouble)
    return asRoundingOf(x.apply<math::RoundEvenOp>(), x);
  Lanes away = roundAway(x);
  Lanes even = (away * 0.5).apply<math::FloorOp>() * 2;
  Lanes atTie = (x + (x - away)).unless(even.equals(away), away);
  return asRoundingOf(away.unless(absolute(x - away).equals(0.5), atTie), x);
}

/// A quotient that its type holds is exact: a step of Newton's method is kept
/// where multiplying confirms it.
static Lanes divide(Lanes x, Lanes y) {
  if (x.isOnExactGpu())
    return x / y;
  Lanes huge = absolute(y) > std::ldexp(1, Format(y).bias - 2);
  Lanes factor = y.like(1).unless(huge, 0.25);
  x = x * factor;
  y = y * factor;
  Lanes quotient = x / y;
  Lanes better = mulAdd(mulAdd(-quotient, y, x), y.like(1) / y, quotient);
  return quotient.unless((better * y).equals(x) &
                             better.compare(CmpFPredicate::ONE, quotient),
                         better);
}

/// A root that its type holds is exact, in the same way.
static Lanes squareRoot(Lanes x) {
  Lanes root = x.apply<math::SqrtOp>();
  if (x.isOnExactGpu())
    return root;
  Lanes better = mulAdd(mulAdd(-root, root, x), x.like(0.5) / root, root);
  return root.unless((better * better).equals(x), better)
      .unless(x.equals(0) | x.compare(CmpFPredicate::UEQ, kInfinity), x)
      .unless(x < 0, kNan);
}

namespace {
/// The magnitude of a finite float as `digits * 2^exponent`, both integers.
struct Digits {
  Lanes digits, exponent;
};
} // namespace

static Digits digitsOf(Lanes x) {
  Format format(x);
  Lanes bits = x.bits() & APInt::getSignedMaxValue(x.width());
  Lanes biased = (bits >> format.mantissa).with<arith::MaxSIOp>(1);
  return {bits - ((biased - 1) << format.mantissa),
          biased - (format.bias + format.mantissa)};
}

/// Long division of the digits, by as many bits a step as an integer has spare.
static Lanes remainder(Lanes x, Lanes y) {
  OpBuilder &b = x.builder();
  Digits dividend = digitsOf(x), divisor = digitsOf(y);
  Lanes modulus = divisor.digits.with<arith::MaxSIOp>(1);
  Lanes gap = dividend.exponent - divisor.exponent;
  Lanes spare = gap.like(x.width() - Format(x).mantissa - 1);
  auto step = [&](OpBuilder &, Location loc, Value done, ValueRange state) {
    Lanes count = (gap - gap.holding(done)).with<arith::MinSIOp>(spare);
    Lanes rest = gap.holding(state.front()) << count;
    scf::YieldOp::create(b, loc, Value(rest.with<arith::RemUIOp>(modulus)));
  };
  Value first = dividend.digits.with<arith::RemUIOp>(modulus);
  Lanes rest = gap.make<scf::ForOp>(Value(gap.like(0)), Value(gap),
                                    Value(spare), ValueRange(first), step);
  Lanes size = scale(rest.to<arith::SIToFPOp>(x.element()), divisor.exponent);
  Lanes isDefined = (absolute(x) < kInfinity) & (absolute(y) > 0);
  return x.like(kNan).unless(isDefined, withSignOf(size, x).unless(gap < 0, x));
}

//===----------------------------------------------------------------------===//
// Exponentials and logarithms
//===----------------------------------------------------------------------===//

/// e^r - 1 for |r| up to 0.4.
static Lanes smallExpm1(Lanes r) {
  Lanes tail = series(r, Format(r).isDouble ? 13 : 6,
                      [](int n) { return 1 / factorial(n + 2); });
  return mulAdd(r * r, tail, r);
}

/// (n, r) where x is n * ln 2 + r. The leading part of ln 2 is so short that
/// its product with n is exact.
static std::pair<Lanes, Lanes> reduceExponent(Lanes x) {
  bool isDouble = Format(x).isDouble;
  Lanes n = (x * log2e).apply<math::RoundEvenOp>();
  Lanes r = x - n * (isDouble ? 0x1.62e42feep-1 : 0x1.62e4p-1);
  return {asInteger(n),
          r - n * (isDouble ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cp-20)};
}

/// e^(x + small), with an error that does not grow with x.
static Lanes accurateExp(Lanes x, const auto &small) {
  int limit = Format(x).bias;
  auto [n, r] = reduceExponent(x.atLeast(-limit).atMost(limit));
  return scale(smallExpm1(r + small) + 1, n);
}

static Lanes exponential2(Lanes x) {
  Format format(x);
  if (!format.isDouble)
    return x.apply<math::Exp2Op>();
  x = x.atLeast(-1.5 * format.bias).atMost(1.5 * format.bias);
  Lanes n = x.apply<math::RoundEvenOp>();
  return scale(smallExpm1((x - n) * ln2) + 1, asInteger(n));
}

static Lanes exponential(Lanes x) {
  return Format(x).isDouble ? accurateExp(x, 0) : exponential2(x * log2e);
}

static Lanes exponentialMinusOne(Lanes x) {
  auto [n, r] = reduceExponent(
      x.atLeast(-40).atMost(std::ceil((Format(x).bias + 1) * ln2)));
  // Half of 2^n, which stays finite.
  Lanes power = powerOfTwo(n - 1, x);
  Lanes half = smallExpm1(r) * power + (power - 0.5);
  return (half + half).unless(absolute(x) < 0x1p-60, x);
}

/// (n, ln m) where a positive, finite f64 is 2^n * m with m near 1.
static std::pair<Lanes, Lanes> splitDouble(Lanes x) {
  const APInt rootHalf = APFloat(std::numbers::sqrt2 / 2).bitcastToAPInt();
  Lanes subnormal = x < 0x1p-1022;
  Lanes bits = x.unless(subnormal, x * 0x1p52).bits();
  Lanes n = (bits - rootHalf) >> 52;
  Lanes f = (bits - (n << 52)).bitcast(x.element()) - 1;
  // ln(1 + f) = 2 atanh s, and 2 s = f - s f.
  Lanes s = f / (f + 2), square = s * s;
  Lanes tail = series(square, 10, [](int k) { return 2.0 / (2 * k + 3); });
  return {n.to<arith::SIToFPOp>(x.element()) - x.like(0).unless(subnormal, 52),
          f - s * (f - square * tail)};
}

static Lanes logarithm2(Lanes x) {
  if (!Format(x).isDouble)
    return emitLog2(x);
  auto [n, rest] = splitDouble(x);
  return withLogarithmEdges(mulAdd(rest, log2e, n), x);
}

static Lanes logarithm(Lanes x) {
  if (!Format(x).isDouble)
    return emitLog(x);
  auto [n, rest] = splitDouble(x);
  return withLogarithmEdges(mulAdd(n, ln2, rest), x);
}

/// Small whole exponents are multiplied out, so that 10^2 is 100.
static Lanes power(Lanes x, Lanes y) {
  constexpr int kExponentBits = 5;
  auto isWhole = [](Lanes z) {
    return asRoundingOf(z.apply<math::FloorOp>(), z).equals(z);
  };
  Lanes whole = isWhole(y), size = absolute(x);
  Lanes isSmall =
      whole & y.compare(CmpFPredicate::OGE, 0) & (y < (1 << kExponentBits));
  Lanes count = asInteger(y.like(0).unless(isSmall, y));
  Lanes product = x.like(1), square = x;
  for (int bit = 0; bit < kExponentBits; ++bit) {
    square = bit ? square * square : square;
    product =
        product.unless((count & (1 << bit)).isNonZero(), product * square);
  }

  Lanes general = exponential2(y * logarithm2(size));
  Lanes isOdd = whole & (isWhole(y * 0.5) ^ 1);
  return general.unless(isOdd & hasSignBit(x), -general)
      .unless((x < 0) & (x > -kInfinity) & (whole ^ 1), kNan)
      .unless(x.equals(1) | (size.equals(1) & isInfinite(y)), 1)
      .unless(isSmall, product);
}

static Lanes hyperbolicTangent(Lanes x) {
  if (!Format(x).isDouble)
    return emitTanh(x);
  Lanes t = exponentialMinusOne(absolute(x).atMost(20) * 2);
  return withSignOf(t / (t + 2), x);
}

/// The midpoint rule for erfc as an integral over the real line, with the term
/// that its poles add (Matta and Reichel, 1971). No term cancels another.
static Lanes errorComplement(Lanes signedX) {
  Format format(signedX);
  const double h = format.isDouble ? 0.48 : 0.7;
  Lanes x = absolute(signedX).atMost(format.isDouble ? 28 : 11);
  Lanes square = x * x, sum = x.like(0);
  for (int k = format.isDouble ? 12 : 5; k >= 0; --k) {
    double node = (k + 0.5) * (k + 0.5) * h * h;
    sum = sum + x.like(2 * h / pi * std::exp(-node)) / (square + node);
  }
  // The square of the upper half of the digits is exact.
  Lanes high =
      (x.bits() & -(1 << (format.mantissa / 2 + 1))).bitcast(x.element());
  Lanes gauss = accurateExp(-high * high, (high - x) * (high + x));
  Lanes poles = x.like(2) / (accurateExp(x * (2 * pi / h), 0) + 1);
  Lanes tail = x * sum * gauss + x.like(0).unless(x < pi / h, poles);
  return tail.unless(signedX < 0, x.like(2) - tail);
}

static Lanes errorFunction(Lanes x) {
  if (!Format(x).isDouble)
    return emitErf(x);
  Lanes nearZero =
      x * series(x * x, 19, [](int n) {
        return (n % 2 ? -2 : 2) * inv_sqrtpi / (factorial(n) * (2 * n + 1));
      });
  return withSignOf(x.like(1) - errorComplement(absolute(x)), x)
      .unless(absolute(x) < 1, nearZero);
}

//===----------------------------------------------------------------------===//
// Angles
//===----------------------------------------------------------------------===//

/// The upper word of an unsigned product.
static Lanes upperProduct(Lanes x, Lanes y) {
  unsigned half = x.width() / 2;
  APInt mask = APInt::getLowBitsSet(x.width(), half);
  Lanes x0 = x & mask, x1 = shiftDown(x, half);
  Lanes y0 = y & mask, y1 = shiftDown(y, half);
  Lanes middle = x1 * y0 + shiftDown(x0 * y0, half);
  return x1 * y1 + shiftDown(middle, half) +
         shiftDown(x0 * y1 + (middle & mask), half);
}

/// Three words of 2 / pi, from the bit of weight 2^-first on.
static SmallVector<Lanes, 3> bitsOfTwoOverPi(Lanes first, int lastFirst) {
  static constexpr uint64_t kBits[] = {
      0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041,
      0xFE5163ABDEBBC561, 0xB7246E3A424DD2E0, 0x06492EEA09D1921C,
      0xFE1DEB1CB129A73E, 0xE88235F52EBB4484, 0xE99C7026B45F7E41,
      0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
      0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D,
      0x7527BAC7EBE5F17B, 0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08,
      0x56033046FC7B6BAB};
  int width = first.width();
  auto word = [&](int index) {
    int bit = index * width;
    return APInt(64, index < 0 ? 0 : kBits[bit / 64] << (bit % 64))
        .extractBits(width, 64 - width);
  };
  Lanes position = first - 1, shift = position & (width - 1);
  SmallVector<Lanes, 4> words;
  for (int i = 0; i < 4; ++i)
    words.push_back(first.like(word(i - 1)));
  for (int index = 0; index * width < lastFirst; ++index) {
    Lanes reached = position.compare(CmpIPredicate::sge, index * width);
    for (int i = 0; i < 4; ++i)
      words[i] = words[i].unless(reached, word(index + i));
  }
  Lanes rest = shift ^ (width - 1);
  SmallVector<Lanes, 3> window;
  for (int i = 0; i < 3; ++i)
    window.push_back((words[i] << shift) |
                     shiftDown(shiftDown(words[i + 1], 1), rest));
  return window;
}

namespace {
/// A magnitude as `quarters` right angles and a rest, of which only the sine
/// and the cosine are kept. Only the two low bits of `quarters` count.
struct Angle {
  Lanes quarters, sine, cosine;

  /// The sine of the angle that is `more` right angles larger.
  Lanes sineAfter(int more) const {
    Lanes n = quarters + more;
    Lanes value = sine.unless((n & 1).isNonZero(), cosine);
    return value.unless((n & 2).isNonZero(), -value);
  }
};
} // namespace

/// Payne and Hanek's reduction: |x| * 2 / pi modulo 4 in two words of fixed
/// point, which needs only the bits of 2 / pi near the exponent of x.
static Angle reduceAngle(Lanes x) {
  Format format(x);
  int point = x.width() - 2;
  auto [digits, exponent] = digitsOf(x);
  SmallVector<Lanes, 3> w =
      bitsOfTwoOverPi(exponent - 1, format.bias - format.mantissa - 1);
  Lanes middle = digits * w[1], low = middle + upperProduct(digits, w[2]);
  Lanes carry = low.like(0).unless(low.compare(CmpIPredicate::ult, middle), 1);
  // The low word counts as signed, so that a small rest keeps its precision.
  Lanes high = digits * w[0] + upperProduct(digits, w[1]) + carry +
               shiftDown(low, x.width() - 1);
  Lanes quarters = shiftDown(high + std::ldexp(0.5, point), point);
  Lanes rest = (high - (quarters << point)).to<arith::SIToFPOp>(x.element()) +
               low.to<arith::SIToFPOp>(x.element()) * std::ldexp(1, -point - 2);

  Lanes size = absolute(x), isSmall = size < pi / 4;
  Lanes r = x.like(kNan)
                .unless(size < kInfinity, rest * std::ldexp(pi / 2, -point))
                .unless(isSmall, size);
  Lanes square = r * r;
  auto tail = [&](int first) {
    return series(square, format.isDouble ? 8 : 4, [&](int n) {
      return (n % 2 ? 1 : -1) / factorial(2 * n + first);
    });
  };
  return {quarters.unless(isSmall, 0), mulAdd(r * square, tail(3), r),
          mulAdd(square, tail(2), 1)};
}

/// The odd function whose value at |x| is `y`.
static Lanes odd(Lanes y, Lanes x) { return y.unless(hasSignBit(x), -y); }

/// sin(|x| + quarters * pi / 2). The long reduction is rarely needed.
static Lanes sineOfMagnitude(Lanes x, int quarters) {
  if (!x.isOnExactGpu() || Format(x).isDouble)
    return reduceAngle(x).sineAfter(quarters);
  return x.make<scf::IfOp>(
      Value(absolute(x) > 0x1p20),
      [&](OpBuilder &b, Location loc) {
        scf::YieldOp::create(b, loc, Value(reduceAngle(x).sineAfter(quarters)));
      },
      [&](OpBuilder &b, Location loc) {
        scf::YieldOp::create(b, loc, Value(shiftedSine(absolute(x), quarters)));
      });
}

static Lanes tangent(Lanes x) {
  Angle angle = reduceAngle(x);
  return odd(angle.sineAfter(0) / angle.sineAfter(1), x);
}

static Lanes arcTangent(Lanes y, Lanes x) {
  Lanes steep = absolute(x) < absolute(y);
  Lanes near = absolute(y.unless(steep, x)), far = absolute(x.unless(steep, y));
  Lanes t =
      divide(near, far).unless(near.equals(far), 1).unless(far.equals(0), 0);
  Lanes turned = t > std::numbers::sqrt2 - 1;
  t = t.unless(turned, (t - 1) / (t + 1));
  Lanes square = t * t;
  Lanes tail = series(square, Format(x).isDouble ? 19 : 8,
                      [](int n) { return (n % 2 ? 1.0 : -1.0) / (2 * n + 3); });
  Lanes angle = mulAdd(t * square, tail, t);
  angle = angle.unless(turned, angle + pi / 4);
  angle = angle.unless(steep, x.like(pi / 2) - angle);
  angle = angle.unless(hasSignBit(x), x.like(pi) - angle);
  return withSignOf(angle, y).unless(x.isNan() | y.isNan(), kNan);
}

//===----------------------------------------------------------------------===//
// Dispatch
//===----------------------------------------------------------------------===//

static std::optional<Lanes> exactCall(Function callee, Lanes x, Lanes y) {
  switch (callee) {
  case Function::Floor:
    return asRoundingOf(x.apply<math::FloorOp>(), x);
  case Function::Ceil:
    return asRoundingOf(x.apply<math::CeilOp>(), x);
  case Function::Trunc:
    return asRoundingOf(absolute(x).apply<math::FloorOp>(), x);
  case Function::Round:
    return roundAway(x);
  case Function::RoundEven:
    return roundEven(x);
  case Function::CopySign:
    return withSignOf(x, y);
  default:
    return std::nullopt;
  }
}

std::optional<Lanes> luminal::emitExactOnGpu(Operation *op, Lanes x, Lanes y) {
  if (isa<ModOp>(op))
    return remainder(x, y);
  auto call = dyn_cast<CallOp>(op);
  return call && x.isOnVulkan() ? exactCall(call.getCallee(), x, y)
                                : std::nullopt;
}

static std::optional<Lanes> inexactCall(Function callee, Lanes x, Lanes y) {
  switch (callee) {
  case Function::Div:
    return divide(x, y);
  case Function::Exp:
    return exponential(x);
  case Function::Expm1:
    return exponentialMinusOne(x);
  case Function::Log:
    return logarithm(x);
  case Function::Log1p:
    return emitLog1p(x, logarithm);
  case Function::Pow:
    return power(x, y);
  case Function::Rsqrt:
    return x.like(1) / squareRoot(x);
  case Function::Cos:
    return sineOfMagnitude(x, 1);
  case Function::Tan:
    return tangent(x);
  case Function::Tanh:
    return hyperbolicTangent(x);
  case Function::Erf:
    return errorFunction(x);
  case Function::Erfc:
    return errorComplement(x);
  case Function::Atan2:
    return arcTangent(x, y);
  default:
    return std::nullopt;
  }
}

std::optional<Lanes> luminal::emitInexactOnGpu(Operation *op, Lanes x,
                                               Lanes y) {
  return TypeSwitch<Operation *, std::optional<Lanes>>(op)
      .Case([&](Exp2Op) { return exponential2(x); })
      .Case([&](Log2Op) { return logarithm2(x); })
      .Case([&](SinOp) { return odd(sineOfMagnitude(x, 0), x); })
      .Case([&](SqrtOp) { return squareRoot(x); })
      .Case([&](CallOp call) { return inexactCall(call.getCallee(), x, y); })
      .Default(std::nullopt);
}
