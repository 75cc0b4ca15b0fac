// The error of a reduction whose order is not known.

#include "Luminal/Search/Estimate.h"

using namespace mlir;
using namespace mlir::luminal;

EstimateReduction::EstimateReduction(bool isSum, Type element,
                                     double innerTerms, Errors errors,
                                     Products products)
    : isSum(isSum), innerTerms(innerTerms), errors(errors), products(products),
      type(element), precision(element),
      running{isSum ? Scalar() : type.lowest()} {}

void EstimateReduction::addFloats(ArrayRef<Estimate> terms) {
  Sums s = sums;
  for (Estimate term : terms) {
    double x = term.real(), magnitude = std::abs(x);
    if (products == Products::Tf32)
      term.error += 0x1p-9 * magnitude;
    s.exact += x;
    s.plain += static_cast<float>(x);
    s.magnitudes += magnitude;
    s.squares += x * x;
    s.largest = std::max(s.largest, magnitude);
    s.errors += term.error;
    s.signedErrors += std::copysign(term.error, x);
    s.squaredErrors += term.error * term.error;
    s.largestError = std::max(s.largestError, term.error);
    s.partials += std::abs(s.exact);
    s.squaredPartials += s.exact * s.exact;
    if (x == s.previous && x != 0)
      s.repeatedPartials += std::abs(s.exact);
    s.previous = x;
  }
  s.count += static_cast<double>(terms.size());
  sums = s;
}

void EstimateReduction::add(ArrayRef<Estimate> terms) {
  if (type.isFloat() && isSum)
    return addFloats(terms);
  for (Estimate term : terms) {
    if (type.isFloat())
      running = maximum(running, term);
    else if (running.isUndecided() || term.isUndecided())
      running = Estimate::undecided();
    else
      running.value = isSum ? type.add(running.value, term.value)
                            : type.max(running.value, term.value);
  }
}

Estimate EstimateReduction::finish() const {
  if (!type.isFloat() || !isSum)
    return running;
  const Sums &s = sums;
  // Whether infinite terms cancel to NaN depends on where factors stand.
  if (!(s.errors < INFINITY) || std::isinf(s.largest))
    return Estimate::undecided();
  if (std::isnan(s.exact))
    return Estimate::ofReal(s.exact);
  if (s.magnitudes + s.errors > precision.largest && s.magnitudes > 0x1p100)
    return Estimate::undecided();

  // Independent errors add in quadrature, but an error in a common factor and a
  // few large jumps add up.
  double carried = s.errors;
  if (errors != Errors::Correlated && s.largestError > 1e-150) {
    double spread =
        std::max(std::sqrt(s.squaredErrors), std::abs(s.signedErrors));
    double jumps = errors == Errors::Jumpy ? 3 * s.largestError : 0;
    carried = std::min(carried, spread + jumps);
  }

  bool isDouble = type.width() == 64;
  double unit = isDouble ? 0x1p-51 : 0x1p-24;
  // Each partial sum is rounded, in whatever order a program takes them.
  double added = 8 * (s.magnitudes + std::sqrt(s.squaredPartials * innerTerms));
  // Those roundings lean one way if a term repeats, or if terms are so small
  // beside the largest that they are lost.
  added +=
      s.repeatedPartials * innerTerms + std::min(s.count, 65536.0) * s.largest;
  // Truncations all lean one way: each term may lose 2^-25 of the partial sum,
  // and each 8 terms a last place. In another order the partial sums differ.
  if (products != Products::Rounded)
    added += innerTerms * std::max(s.partials, s.count * std::sqrt(s.squares));
  double own = isDouble ? 0 : std::abs(s.plain - s.exact);
  // Partial sums may be stored in the element type.
  double stored = precision.rounding * std::sqrt(s.squares);
  return precision.round(s.exact, carried + unit * added + 4 * own + stored);
}
