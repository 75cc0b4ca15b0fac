// What a CPU kernel that is marked `prefetched` asks of memory ahead of time.

#ifndef LUMINAL_LOOPNEST_PREFETCHES_H
#define LUMINAL_LOOPNEST_PREFETCHES_H

#include "Luminal/LoopNest/LoopNest.h"

namespace mlir::luminal {

/// Elements in a row of the tensor of a load or a store, which each step of
/// `home` fetches first. They may lie beyond the tensor. If `home` is flat,
/// they are fetched beside the access.
struct Prefetch {
  const Statement *access;
  const Loop *home;
  Index address;
  int64_t elements;
};

std::vector<Prefetch> findPrefetches(const LoopNest &nest);

} // namespace mlir::luminal

#endif
