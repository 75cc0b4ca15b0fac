// How a term depends on a sum's pivot, where that is linear.

#ifndef LUMINAL_LIB_TRANSFORMS_RULES_SLOPE_H
#define LUMINAL_LIB_TRANSFORMS_RULES_SLOPE_H

#include "SumAlgebra.h"

namespace mlir::luminal {

/// A number times factors that do not vary along the sum.
struct Slope {
  double scale = 0;
  SmallVector<Factor, 1> factors;

  bool operator==(const Slope &) const = default;
  /// The sum of two, if it has this form.
  std::optional<Slope> plus(const Slope &other) const;
};

/// How far `term` moves with `variable`, if it is linear in that. `uses` tells
/// whether a term is made from the variable.
std::optional<Slope> slopeOf(SumAlgebra &algebra, Value term, Value variable,
                             function_ref<bool(Value)> uses);

/// Whether `term` depends on the sum's axis only through the distance of some
/// value from its own maximum. A maximum of fewer points, this one among them,
/// then lets no exponential of it overflow that did not before.
bool isBelowMaximum(SumAlgebra &algebra, Value term);

/// Whether `term` is an exponential of a value's distance below its own maximum
/// along the sum's axis, with no offset. It then lies between 0 and 1, and
/// reaches 1.
bool peaksAtOne(SumAlgebra &algebra, Value term);

/// As `isBelowMaximum`, for the distance of some value from its own mean, with
/// equal weights. The mean of a part then lies among that part's values.
bool isAboutMean(SumAlgebra &algebra, Value term);

} // namespace mlir::luminal

#endif
