// What the cost model and the lowering need to know of products in fragments.

#ifndef LUMINAL_LOOPNEST_FRAGMENTS_H
#define LUMINAL_LOOPNEST_FRAGMENTS_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// The subgroups that multiply together in a `group_matrix` kernel.
constexpr int64_t kGroupSubgroups = 4;

/// The loop on the matrix unit, if the serial `loop` holds only that and tiles
/// with several stages. One step's product can then overlap the next step.
const Loop *onlyProductOf(const Loop &loop);
/// The same, if its operands are read one step ahead.
const Loop *prefetchedProductOf(const LoopNest &nest, const Loop &loop);

/// The most registers of each thread. A group of producers needs few, and hands
/// the rest to the others once the kernel runs.
struct RegisterShares {
  int64_t atLaunch = 0, ofProducer = 0, ofConsumer = 0;
};
RegisterShares shareRegisters(const LoopNest &nest, const Threads &threads,
                              const Gpu &gpu);

/// How many columns of its 8 rows a subgroup passes through shared memory at a
/// time, or 0 if `store` cannot be staged.
int64_t stagedColumns(const LoopNest &nest, const Statement &store);
/// The elements of each of those rows, with a gap that spreads them over banks.
constexpr int64_t kStagedPitch = 72;

} // namespace mlir::luminal

#endif
