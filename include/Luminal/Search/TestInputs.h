// The data that candidates are checked and timed on.

#ifndef LUMINAL_SEARCH_TESTINPUTS_H
#define LUMINAL_SEARCH_TESTINPUTS_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Runtime/Tensor.h"

namespace mlir::luminal {

enum class InputSet : uint8_t {
  Random,
  Scaled,
  Rising,
  Falling,
  Spike,
  Constant,
  Offset
};
constexpr int64_t kInputSets = 7;

/// Arguments for a partitioned or saturated region, scaled so that its sums of
/// products stay near 1 and its computed subscripts in range. `positive` suits
/// logarithms, roots and divisors.
runtime::Result<std::vector<runtime::Tensor>>
makeRandomInputs(RegionOp region, uint64_t seed, bool positive);

/// `random` made hostile. Constants and very large tensors stay as they are.
runtime::Result<std::vector<runtime::Tensor>>
makeHostileInputs(RegionOp region, ArrayRef<runtime::Tensor> random,
                  InputSet set);

} // namespace mlir::luminal

#endif
