// Measures and checks candidates in the worker, against the clock.

#ifndef LUMINAL_SEARCH_WORKERBENCH_H
#define LUMINAL_SEARCH_WORKERBENCH_H

#include "Luminal/Dialect/Target.h"
#include "WorkerProcess.h"

namespace mlir::luminal {

struct BenchSetup {
  /// The partitioned or saturated region, as `printRegion` writes it.
  std::string source;
  Target target;
  std::string device;
  uint64_t seed = 0;
  /// What the rest of the program reads between two launches of the region.
  int64_t evictBytes = 0;
  /// When work is wound down, and when it is broken off.
  double softEnd = INFINITY, hardEnd = INFINITY;
  /// Whether a candidate may take far longer to compile than the first did, and
  /// to run than the model says.
  bool isUnhurried = false;
};

/// Only one such bench may use `worker` at a time. With no incumbent,
/// `Step::Final` checks a candidate without timing it.
std::unique_ptr<Bench> createWorkerBench(WorkerProcess &worker,
                                         BenchSetup setup);

} // namespace mlir::luminal

#endif
