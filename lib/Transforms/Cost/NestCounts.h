#ifndef LUMINAL_LIB_TRANSFORMS_COST_NESTCOUNTS_H
#define LUMINAL_LIB_TRANSFORMS_COST_NESTCOUNTS_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// How often a loop runs. Tails make these fractions.
struct LoopCounts {
  /// Steps each time that it starts. On lanes, a step is a vector.
  double steps = 1;
  /// The same, counting lanes one by one.
  double points = 1;
  /// Steps in all, on the core that takes the most.
  double total = 1;
  /// The share of those that is left by narrowing, here and further out.
  double live = 1;
  /// How many times its body is laid out as code.
  double copies = 1;
  /// The same without the copies for tails, which seldom run.
  double hotCopies = 1;
  /// The nearest loop, from this one outward, that is not flat.
  const Loop *block = nullptr;
  /// The nearest loop on lanes, from this one outward.
  const Loop *lanes = nullptr;
};

/// By loop number.
using NestCounts = SmallVector<LoopCounts, 32>;

NestCounts countLoops(const LoopNest &nest, const Target &target);

/// The steps that a narrowed loop takes at these steps of the others, which go
/// by loop number.
double liveSteps(const Loop &loop, ArrayRef<int64_t> steps);

/// Roughly the instructions of a constant, an index or a pointwise op.
double instructionsOf(Operation *op);

/// Cycles that the busiest core spends issuing instructions.
double instructionCycles(const LoopNest &nest, const NestCounts &counts,
                         const Target &target);

/// Cycles that the busiest core spends filling its caches.
struct MemoryCycles {
  /// Transfers, which prefetching overlaps with other work.
  double streaming = 0;
  /// The start of each run of lines that is read, which no prefetcher foresees.
  double waiting = 0;
};

MemoryCycles memoryCycles(const LoopNest &nest, const NestCounts &counts,
                          const Target &target, double programBytes);

} // namespace mlir::luminal

#endif
