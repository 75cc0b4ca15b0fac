#ifndef LUMINAL_LIB_TRANSFORMS_COST_GPUCOST_H
#define LUMINAL_LIB_TRANSFORMS_COST_GPUCOST_H

#include "GpuWork.h"
#include "Luminal/Transforms/CostModel.h"
#include "NestCounts.h"

namespace mlir::luminal {

/// What the lanes of one subgroup ask of memory with one instruction.
struct LaneAccess {
  /// Whether all of them ask for the same.
  bool isUniform = true;
  /// Its distinct bytes, and the lines and the sectors that they lie in.
  double bytes = 0, lines = 0, sectors = 0;
  /// The cycles that the busiest bank of shared memory takes.
  double turns = 0;
};

/// What was taken, and the least that would do.
struct Waste {
  double taken = 0, least = 0;

  void add(double times, double eachTaken, double eachLeast) {
    taken += times * eachTaken;
    least += times * eachLeast;
  }
  double factor() const { return least > 0 ? taken / least : 1; }
};

/// Follows the lanes of the first subgroup through a kernel's accesses.
class AccessModel {
public:
  AccessModel(const LoopNest &nest, const Threads &threads,
              const Target &target, const Gpu &gpu);

  LaneAccess lanesOf(const Statement &statement) const;
  /// The same for the rows of one block that the matrix unit reads.
  double matrixTurns(const Statement &read, int64_t rows,
                     int64_t columns) const;
  /// The bytes that a workgroup fetches for a load or a store in all, through a
  /// cache of `room` bytes.
  double traffic(const Statement &statement, const NestCounts &counts,
                 double room) const;
  /// The cycles of the first cache, which serves the lanes of 128 bytes at a
  /// time, a line in each cycle.
  double cacheTurns(const Statement &statement) const;
  /// What `loads` fetch from the device's memory beyond each byte once, if
  /// `atOnce` of the `groups` run together.
  double bytesReadAgain(ArrayRef<const Statement *> loads,
                        const NestCounts &counts, double groups,
                        double atOnce) const;

private:
  /// The offset in bytes that each lane accesses.
  SmallVector<int64_t, 64> startsOf(const Statement &statement) const;
  const LoopNest &nest;
  const Threads &threads;
  const Target &target;
  const Gpu &gpu;
  /// For each lane, its first step of each loop.
  std::vector<int64_t> steps;
};

/// Sets the GPU's terms in `cost`, which has the kernel's bytes.
GpuWork countGpuWork(const LoopNest &nest, const Threads &threads,
                     const NestCounts &counts, const Target &target,
                     const Gpu &gpu, double programBytes, KernelCost &cost);

/// Sets the time in `cost`, which has the kernel's bytes, and its GPU's terms.
void estimateGpuCost(KernelOp kernel, const LoopNest &nest,
                     const NestCounts &counts, const Target &target,
                     double programBytes, KernelCost &cost);

} // namespace mlir::luminal

#endif
