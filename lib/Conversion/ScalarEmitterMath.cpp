// Transcendental functions. The coefficients minimise the largest relative
// error over the interval named beside them.

#include "ScalarEmitterLanes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;
using std::numbers::ln2;
using std::numbers::log2e;

static constexpr int kMantissaBits = 23;
static constexpr int kBias = 127;
/// Adding this rounds an f32 to an integer, which the sum holds in its low
/// bits.
static constexpr double kRounder = 0x1.8p23;
/// What ln 2 has beyond its nearest f32.
static constexpr double kLn2Rest = -0x1.05c61p-29;

static bool isDouble(Lanes x) { return x.width() == 64; }

Lanes luminal::polynomial(Lanes x, ArrayRef<double> coefficients) {
  Lanes sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = mulAdd(sum, x, coefficient);
  return sum;
}

Lanes luminal::roughQuotient(Lanes x, Lanes y) {
  if (!x.isOnExactGpu() || isDouble(x))
    return x / y;
  return x.make<arith::DivFOp>(Value(x), Value(y), arith::FastMathFlags::afn);
}

static Lanes asFloat(Lanes bits) {
  return bits.bitcast(bits.builder().getF32Type());
}

/// The power of two whose biased exponent is in the low bits of `bits`.
static Lanes powerOfTwo(Lanes bits) { return asFloat(bits << kMantissaBits); }

Lanes luminal::emitExp2(Lanes x) {
  if (isDouble(x))
    return x.apply<math::Exp2Op>();
  x = x.atLeast(-2 * kBias).atMost(2 * kBias);
  Lanes rounded = x + (kRounder + 2 * kBias);
  Lanes r = x - (rounded - (kRounder + 2 * kBias));
  // 2^r on [-1/2, 1/2].
  Lanes power = polynomial(r, {1, 0.693147004, 0.240222424, 0.0555073358,
                               0.00967151299, 0.00132647273});
  // No one normal factor reaches both the subnormals and infinity.
  Lanes half = rounded.bits() >> 1;
  return power * powerOfTwo(half) * powerOfTwo(rounded.bits() - half);
}

/// The square of e^(x/2), which is never subnormal or infinite where it
/// matters, so that the last product overflows and underflows as it should.
Lanes luminal::emitExp(Lanes x) {
  if (isDouble(x))
    return x.apply<math::ExpOp>();
  x = x.atLeast(-176).atMost(176);
  Lanes rounded = mulAdd(x, log2e / 2, kRounder + kBias);
  Lanes r = mulAdd(rounded - (kRounder + kBias), -2 * ln2, x);
  // e^(r/2) on [-ln 2, ln 2].
  Lanes root = polynomial(r, {1, 0.499999851, 0.124997862, 0.0208345503,
                              0.00261864928, 0.000259069668});
  root = root * powerOfTwo(rounded.bits());
  return root * root;
}

/// Kahan's form, in which the rounding error of e^x cancels. LLVM has no
/// intrinsic for this, and MLIR lowers `math.expm1` to a plain subtraction.
static Lanes expm1OfDouble(Lanes x) {
  Lanes power = emitExp(x), plain = power - 1;
  return (plain * (x / emitLog(power)))
      .unless(x.apply<math::AbsFOp>() > 1, plain)
      .unless(power.equals(1), x);
}

Lanes luminal::emitExpm1(Lanes x) {
  if (isDouble(x))
    return expm1OfDouble(x);
  Lanes clamped = x.atLeast(-20).atMost(89);
  // Half of 2^n, which stays finite.
  Lanes rounded = mulAdd(clamped, log2e, kRounder + kBias - 1);
  Lanes scale = powerOfTwo(rounded.bits());
  Lanes n = rounded - (kRounder + kBias - 1);
  Lanes r = mulAdd(n, -kLn2Rest, mulAdd(n, -ln2, clamped));
  // e^r - 1 on [-ln 2 / 2, ln 2 / 2].
  Lanes tail = polynomial(
      r, {0.49999997, 0.166665435, 0.0416672006, 0.00836658012, 0.00138825097});
  Lanes half = mulAdd(mulAdd(r * r, tail, r), scale, scale - 0.5);
  return (half + half).unless(x.apply<math::AbsFOp>() < 0x1p-25, x);
}

/// (n, ln m) where a positive, finite x is 2^n * m with m near 1.
static std::pair<Lanes, Lanes> splitLogarithm(Lanes x) {
  constexpr int kRootHalfBits = 0x3F3504F3;
  Lanes subnormal = x < 0x1p-126;
  Lanes bits = x.unless(subnormal, x * 0x1p23).bits();
  Lanes n = (bits - kRootHalfBits) >> kMantissaBits;
  Lanes f = asFloat(bits - (n << kMantissaBits)) - 1;
  // ln(1 + f) on [sqrt(1/2) - 1, sqrt(2) - 1].
  Lanes tail =
      polynomial(f, {-0.499999911, 0.333339512, -0.250017554, 0.199620724,
                     -0.165705085, 0.149179742, -0.143075183, 0.0873483643});
  return {n.to<arith::SIToFPOp>(x.element()) - x.like(0).unless(subnormal, 23),
          mulAdd(f * f, tail, f)};
}

Lanes luminal::withLogarithmEdges(Lanes logarithm, Lanes x) {
  return logarithm.unless(x.compare(arith::CmpFPredicate::UEQ, kInfinity), x)
      .unless(x.equals(0), -kInfinity)
      .unless(x < 0, kNan);
}

Lanes luminal::emitLog2(Lanes x) {
  if (isDouble(x))
    return x.apply<math::Log2Op>();
  auto [n, rest] = splitLogarithm(x);
  return withLogarithmEdges(mulAdd(rest, log2e, n), x);
}

Lanes luminal::emitLog(Lanes x) {
  if (isDouble(x))
    return x.apply<math::LogOp>();
  auto [n, rest] = splitLogarithm(x);
  return withLogarithmEdges(mulAdd(n, ln2, rest), x);
}

/// The logarithm of the rounded 1 + x, plus the first-order effect of rounding.
Lanes luminal::emitLog1p(Lanes x, Lanes (*logarithm)(Lanes)) {
  Lanes sum = x + 1;
  Lanes lost = (x - (sum - 1)) / sum;
  return (logarithm(sum) + lost.unless(lost.isNan(), 0)).unless(x.equals(0), x);
}

Lanes luminal::shiftedSine(Lanes x, int quarters) {
  Lanes rounded = mulAdd(x, 2 * std::numbers::inv_pi, kRounder + quarters);
  Lanes n = rounded - (kRounder + quarters), r = x;
  for (double partOfHalfPi : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    r = mulAdd(n, -partOfHalfPi, r);
  // Both on [-0.86, 0.86], since n is rounded from an inexact product.
  Lanes square = r * r;
  Lanes tail =
      polynomial(square, {-0.166666463, 0.00833164621, -0.000194505337});
  Lanes sine = mulAdd(r * square, tail, r);
  Lanes cosine = polynomial(
      square, {1, -0.5, 0.041666586, -0.00138856948, 2.42992537e-05});
  Lanes quadrant = rounded.bits();
  Lanes value = sine.unless((quadrant << 31) < 0, cosine);
  return asFloat(value.bits() ^ ((quadrant & 2) << 30));
}

static Value anyLane(Lanes mask) {
  if (!isa<VectorType>(Value(mask).getType()))
    return mask;
  return mask.make<vector::ReductionOp>(vector::CombiningKind::OR, Value(mask));
}

/// `fast`, but for the lanes in which x is too large for `shiftedSine`. This is
/// a loop that runs at most once, because LLVM takes `MathOp` for cheap and
/// would hoist its library calls out of a branch.
template <typename MathOp>
static Lanes withLargeAngles(Lanes fast, Lanes x) {
  auto isLarge = [](Lanes angle) {
    return angle.apply<math::AbsFOp>() > 0x1p20;
  };
  auto test = [&](OpBuilder &b, Location loc, ValueRange state) {
    scf::ConditionOp::create(b, loc, anyLane(isLarge({b, loc, state[1]})),
                             state);
  };
  auto repair = [&](OpBuilder &b, Location loc, ValueRange state) {
    Lanes result(b, loc, state[0]), angle(b, loc, state[1]);
    Lanes large = isLarge(angle);
    scf::YieldOp::create(b, loc,
                         ValueRange{result.unless(large, angle.apply<MathOp>()),
                                    angle.unless(large, 0)});
  };
  SmallVector<Value> start = {fast, x};
  Location loc = start.front().getLoc();
  auto loop = scf::WhileOp::create(
      x.builder(), loc, ValueRange(start).getTypes(), start, test, repair);
  return {x.builder(), loc, loop.getResult(0)};
}

Lanes luminal::emitSin(Lanes x) {
  if (isDouble(x))
    return x.apply<math::SinOp>();
  Lanes sine = shiftedSine(x.apply<math::AbsFOp>(), 0);
  return withLargeAngles<math::SinOp>(
      asFloat(sine.bits() ^ (x.bits() & INT32_MIN)), x);
}

Lanes luminal::emitCos(Lanes x) {
  if (isDouble(x))
    return x.apply<math::CosOp>();
  return withLargeAngles<math::CosOp>(shiftedSine(x.apply<math::AbsFOp>(), 1),
                                      x);
}

/// An odd function that levels off at 1, as x * p(x^2) / q(x^2) up to `limit`.
/// From there the ratio is frozen, so the product passes 1 and is cut off.
static Lanes sigmoidShape(Lanes x, double limit, ArrayRef<double> p,
                          ArrayRef<double> q) {
  Lanes square = (x * x).atMost(limit * limit);
  Lanes numerator = x * polynomial(square, p);
  return roughQuotient(numerator, polynomial(square, q)).atLeast(-1).atMost(1);
}

Lanes luminal::emitTanh(Lanes x) {
  if (isDouble(x))
    return x.apply<math::TanhOp>();
  return sigmoidShape(
      x, 9, {1, 0.133839801, 0.00349899661, 2.06612713e-05, 1.34198332e-08},
      {1, 0.46717301, 0.0258902088, 0.000329103932, 7.80473442e-07});
}

Lanes luminal::emitErf(Lanes x) {
  if (isDouble(x))
    return x.apply<math::ErfOp>();
  return sigmoidShape(x, 3.95,
                      {1.12837923, 0.176391065, 0.0509179682, 0.00317858742,
                       0.000274103077, 2.18413811e-06},
                      {1, 0.489657104, 0.108338825, 0.0137816034, 0.0010253411,
                       3.89294109e-05});
}
