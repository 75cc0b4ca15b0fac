// Ranges of a loop's steps, in the variables of the loops around it.

#ifndef LUMINAL_LIB_LOOPNEST_STEPRANGES_H
#define LUMINAL_LIB_LOOPNEST_STEPRANGES_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// A range that holds both.
StepRange hull(const StepRange &a, const StepRange &b);
StepRange overlap(const StepRange &a, const StepRange &b);
/// Whether its bounds are too long to be worth computing.
bool isUnwieldy(const StepRange &range);

class Steps {
public:
  explicit Steps(const Loop &loop);

  StepRange all() const { return {{0}, {loop.steps}}; }
  StepRange none() const { return {{loop.steps}, {0}}; }
  bool areAllIn(const StepRange &range) const;
  /// How many there are in `range` when each outer loop is half way.
  int64_t typicalCount(const StepRange &range) const;
  /// The steps at which `margin` may be 0 or more at some inner point.
  StepRange whereHolds(const Index &margin) const;

private:
  Index extreme(const Index &index, bool highest) const;

  const Loop &loop;
  /// The loops whose variables are fixed during one step.
  llvm::SmallDenseSet<unsigned, 16> known;
};

} // namespace mlir::luminal

#endif
