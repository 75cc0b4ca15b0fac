// The search of one region: trials against an incumbent, then finals.

#ifndef LUMINAL_SEARCH_TOURNAMENT_H
#define LUMINAL_SEARCH_TOURNAMENT_H

#include "Strategy.h"

#include <deque>

namespace mlir::luminal {

class Tournament {
public:
  struct Limits {
    /// When to start no more candidates, and when to start no more finals.
    double lastTrial = INFINITY, lastFinal = INFINITY;
    int64_t candidates = INT64_MAX;
  };
  /// Hears of each step once it has had its effect.
  using Observer = std::function<void(Step, const Trial &, const Outcome &)>;

  Tournament(Bench &bench, Strategy &strategy, Limits limits, Observer observer)
      : bench(bench), strategy(strategy), limits(limits),
        observer(std::move(observer)) {}

  /// Tries `first`, and then what the strategy proposes.
  void run(Candidate first);

  /// The best candidate that has passed every check so far, or null.
  const Trial *getIncumbent() const { return incumbent; }
  const Trial &getFirst() const { return trials.front(); }

private:
  bool isOver() const;
  void enter(Candidate candidate);
  /// Makes `trial` the incumbent if it is better and passes the hostile check.
  void challenge(Trial &trial);
  Outcome perform(Step step, Trial &trial);
  void announce(Step step, const Trial &trial, const Outcome &outcome);
  void runFinal(Trial &trial);
  void runFinals();
  /// Checks the incumbent on the points that later candidates have added to the
  /// reference, and falls back on runners-up if it fails.
  void confirmIncumbent();
  std::vector<Trial *> rank();

  Bench &bench;
  Strategy &strategy;
  Limits limits;
  Observer observer;
  std::deque<Trial> trials;
  Trial *incumbent = nullptr;
  /// Whether the bench takes no more candidates, and whether through a fault.
  bool unavailable = false, broken = false;
};

} // namespace mlir::luminal

#endif
