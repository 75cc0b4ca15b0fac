// Shared tiles that all the threads copy asynchronously.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_THREADCOPIES_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_THREADCOPIES_H

#include "Emission.h"

namespace mlir::luminal {

/// Starts the copy of the tile of `write`, at the current steps.
void startCopy(GpuEmission &state, const Statement &write);

/// The tiles of one serial loop that are copied ahead. Step t uses stage
/// t % stages, and each step commits one group of copies, even an empty one.
class CopyPipeline {
public:
  /// Starts the copies for the first steps. The loop runs from `begin` up to
  /// `end`.
  CopyPipeline(GpuEmission &state, const Loop &loop, Value begin, Value end);

  /// Waits until the next step's tiles are there, and all threads are done with
  /// the earlier ones.
  void await();
  /// Starts the copies for the stage that the step before this one has left.
  void refill();
  /// Makes `step` the loop's current one, and its stage the one that is read.
  void select(const Index &step);
  /// The step after the current one, or that one if it is the last.
  Index following();

private:
  void fetch(Value step);

  GpuEmission &state;
  const Loop &loop;
  Value end;
  SmallVector<const Buffer *> tiles;
  int64_t stages;
};

} // namespace mlir::luminal

#endif
