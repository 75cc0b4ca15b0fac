// Which candidate to measure next.

#ifndef LUMINAL_SEARCH_STRATEGY_H
#define LUMINAL_SEARCH_STRATEGY_H

#include "Bench.h"

namespace mlir::luminal {

/// A candidate modelled at more than this many times the best is never built.
constexpr double kHopeless = 100;

/// Its answers follow from its seed and the trials alone, never from a clock.
class Strategy {
public:
  virtual ~Strategy() = default;
  /// A few programs that it has not given before, or none if it finds no more.
  /// `ranking` holds the trials that passed, best first. It may give up once
  /// `isLate` says so.
  virtual std::vector<Candidate> propose(ArrayRef<const Trial *> ranking,
                                         function_ref<bool()> isLate) = 0;
};

/// Best-first local search around `start`, which it does not propose. Its first
/// proposal is the neighbour of `start` with the lowest modelled time.
std::unique_ptr<Strategy>
createLocalSearch(Extractor &extractor, const Candidate &start, uint64_t seed);

} // namespace mlir::luminal

#endif
