// The functions of the scalar library that round: division and the
// transcendental ones.

#include "Formula.h"

#include <cmath>
#include <numbers>

namespace mlir::luminal::library {

using std::numbers::pi;

/// Picks a parameter of an approximation by the precision of x.
template <typename T>
static T byPrecision(Formula x, T forFloat, T forDouble) {
  return x.element().isF64() ? forDouble : forFloat;
}

/// The sum of coefficient(n) * x^n for n below `terms`.
static Formula series(Formula x, int terms,
                      function_ref<double(int)> coefficient) {
  Formula sum = x.like(coefficient(terms - 1));
  for (int n = terms - 2; n >= 0; --n)
    sum = sum * x + coefficient(n);
  return sum;
}

static double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static double alternate(int n) { return n % 2 ? -1 : 1; }

/// A whole number within 1 of log2 |x|, or 0 if there is none.
static Formula roughExponent(Formula x) {
  Formula logarithm = abs(x).log2();
  return isOrdinary(x) * (logarithm - logarithm % 1);
}

/// Veltkamp's split of x into two halves whose products are exact.
static std::pair<Formula, Formula> split(Formula x) {
  Formula spread = x * byPrecision(x, 0x1p12 + 1, 0x1p27 + 1);
  Formula high = spread - (spread - x);
  return {high, x - high};
}

/// a * recip(b) rounds twice, and is below 1 for 41 / 41. One step of Newton's
/// method on the exact residual repairs it. Both operands are first brought
/// near 1, where nothing overflows or underflows.
Formula div(Formula a, Formula b) {
  Formula m = roughExponent(a), n = roughExponent(b);
  Formula x = scale(a, -m), y = scale(b, -n);
  Formula inverse = y.recip(), rough = x * inverse;
  auto [qHigh, qLow] = split(rough);
  auto [yHigh, yLow] = split(y);
  Formula residual =
      x - qHigh * yHigh - qHigh * yLow - qLow * yHigh - qLow * yLow;
  return scale(select(isOrdinary(rough), rough + residual * inverse, rough),
               m - n);
}

Formula exp(Formula x) { return (x * std::numbers::log2e).exp2(); }

Formula expm1(Formula x) {
  Formula nearZero = x * series(x, byPrecision(x, 8, 15),
                                [](int n) { return 1 / factorial(n + 1); });
  return select(x * x < 0.25, nearZero, exp(x) - 1);
}

Formula log(Formula x) { return x.log2() * std::numbers::ln2; }

/// Kahan's form, in which the rounding error of 1 + x cancels.
Formula log1p(Formula x) {
  Formula sum = x + 1, kept = sum - 1;
  return select(isOrdinary(kept) | (x < -1), log(sum) * (x * kept.recip()), x);
}

Formula pow(Formula base, Formula exponent) {
  Formula one = base.like(1), size = abs(base), parity = abs(exponent) % 2;
  Formula isOne = equal(exponent, base.like(0)) | equal(base, one) |
                  (equal(size, one) & !isNan(exponent));
  Formula magnitude = select(isOne, one, (exponent * size.log2()).exp2());
  Formula undefined = (base < 0) & isOrdinary(base) & (parity % 1 > 0);
  return select(undefined, base.like(kNan),
                negateIf(signBit(base) & equal(parity, one), magnitude));
}

/// A shifted sine would round the angle, but halving and doubling are exact.
/// The ratio keeps its precision near the zeros, and the square near the peaks.
Formula cos(Formula x) {
  Formula sine = x.sin(), half = (x * 0.5).sin(), twice = (x * 2).sin();
  return select((sine * sine > 0.5) & !isNan(twice), twice * sine.recip() * 0.5,
                half * half * -2 + 1);
}

Formula tanh(Formula x) {
  Formula e = expm1(abs(x) * -2);
  return copySign(e * (e + 2).recip(), x);
}

/// The Taylor series, for |x| < 1/2.
static Formula erfNearZero(Formula x) {
  return x * series(x * x, byPrecision(x, 6, 12), [](int n) {
           return 2 * std::numbers::inv_sqrtpi * alternate(n) /
                  (factorial(n) * (2 * n + 1));
         });
}

/// erfc(|x|) for |x| >= 1/2, by the trapezoidal rule of Chiarella and Reichel.
/// Its error for a step h is exp(-(pi / h)^2).
static Formula erfcOfTail(Formula signedX) {
  // From 30 on the result is 0, and an infinity would make NaN of that.
  Formula x = min(abs(signedX), signedX.like(30));
  double step = byPrecision(x, 0.75, 0.5);
  Formula square = x * x, sum = square.recip();
  for (int n = byPrecision(x, 6, 12); n > 0; --n) {
    double node = (n * step) * (n * step);
    sum = sum + (square + node).recip() * (2 * std::exp(-node));
  }
  Formula pole = (exp(x * (2 * pi / step)) - 1).recip() * 2;
  return x * sum * (step / pi) * exp(-square) - (x < pi / step) * pole;
}

Formula erf(Formula x) {
  return select(x * x < 0.25, erfNearZero(x),
                negateIf(x < 0, -erfcOfTail(x) + 1));
}

Formula erfc(Formula x) {
  Formula tail = erfcOfTail(x);
  return select(x * x < 0.25, -erfNearZero(x) + 1,
                select(x < 0, -tail + 2, tail));
}

/// For t in [0, 1]. Halving the angle twice makes the Taylor series short.
static Formula atanOfRatio(Formula t) {
  auto halvingFactor = [](Formula u) {
    return ((u * u + 1).sqrt() + 1).recip();
  };
  Formula first = halvingFactor(t);
  Formula factor = first * halvingFactor(t * first), u = t * factor;
  return t * (factor * series(u * u, byPrecision(t, 5, 11), [](int n) {
                return 4 * alternate(n) / (2 * n + 1);
              }));
}

Formula atan2(Formula y, Formula x) {
  Formula rise = abs(y), run = abs(x);
  // Equal sides may both be zero or both infinite.
  Formula ratio = select(equal(rise, run), (rise > 0).to(x.element()),
                         div(min(rise, run), max(rise, run)));
  Formula angle = atanOfRatio(ratio);
  angle = select(run < rise, -angle + pi / 2, angle);
  return negateIf(signBit(y), select(signBit(x), -angle + pi, angle));
}

} // namespace mlir::luminal::library
