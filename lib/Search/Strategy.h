// Which candidate to measure next.

#ifndef LUMINAL_SEARCH_STRATEGY_H
#define LUMINAL_SEARCH_STRATEGY_H

#include "Bench.h"
#include "Luminal/Dialect/TargetKind.h"

namespace mlir::luminal {

/// A candidate modelled at more than this many times the best is never built,
/// unless the prior is off.
constexpr double kHopeless = 100;
/// Candidates that are proposed together, so that they can be built side by
/// side. It does not follow the machine's cores, since a replay must propose
/// the same ones everywhere.
constexpr size_t kBatch = 4;
/// The same for CUDA, where building a candidate takes far longer than timing
/// it.
constexpr size_t kCudaBatch = 16;
/// Moves that the cost model ranks for one batch.
constexpr unsigned kDrawn = 24;

inline size_t batchSizeFor(const Target &target) {
  return kindOf(target) == TargetKind::Cuda ? kCudaBatch : kBatch;
}

/// Its answers follow from its setup and the trials alone, never from a clock.
class Strategy {
public:
  virtual ~Strategy() = default;
  /// A few programs that it has not given before, or none if it finds no more.
  /// They become the next trials, in order. `ranking` holds the trials that
  /// passed, best first. It may give up once `isLate` says so.
  virtual std::vector<Candidate> propose(ArrayRef<const Trial *> ranking,
                                         function_ref<bool()> isLate) = 0;
  /// Hears of each trial whose outcome is new.
  virtual void observe(const Trial &trial) {}
  /// What a later search can go on from, or nothing.
  virtual std::string save() const { return {}; }
};

struct StrategySetup {
  Extractor &extractor;
  /// Trial 0, which is not proposed.
  const Candidate &start;
  uint64_t seed = 0;
  /// Whether modelled times guide the search.
  bool usesPrior = true;
  /// What `Strategy::save` gave in an earlier search of this build, if any.
  StringRef saved;
  size_t batchSize = kBatch;
};

/// Monte Carlo tree search. With the prior and nothing saved, its first
/// proposal is the neighbour of the start with the lowest modelled time.
std::unique_ptr<Strategy> createTreeSearch(const StrategySetup &setup);
/// Each generation tries a few neighbours of each of the best programs.
std::unique_ptr<Strategy> createBeamSearch(const StrategySetup &setup);
/// Programs of the e-graph, drawn with no regard to measurements.
std::unique_ptr<Strategy> createRandomSearch(const StrategySetup &setup);

} // namespace mlir::luminal

#endif
