// Gives every region of a module its schedule: from the cache, from the cost
// model, or by timing candidates on this machine.

#ifndef LUMINAL_SEARCH_SEARCH_H
#define LUMINAL_SEARCH_SEARCH_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Target/Compiler.h"
#include "Luminal/Transforms/Rules.h"
#include "mlir/IR/BuiltinOps.h"

#include <atomic>
#include <set>
#include <string>
#include <vector>

namespace mlir::luminal {

/// How candidates are chosen. Beam and random search are baselines.
enum class StrategyKind : uint8_t { Tree, Beam, Random };

/// Reads `tree`, `beam` or `random`.
llvm::Expected<StrategyKind> parseStrategy(StringRef name);

struct SearchOptions {
  /// On a CPU, its `cores` is the number of threads that candidates run on.
  Target target;
  std::string device = "cpu";
  RuleSet rules;
  /// Seconds for the whole module. With 0, a region gets its cached winner or
  /// else the cost model's pick. A target that the device cannot run is
  /// never measured, whatever the budget.
  double budget = 0;
  uint64_t seed = 0;
  /// No cache if empty.
  std::string cacheDir;
  /// Makes a region that is not in the cache an error, and searches nothing.
  bool cacheOnly = false;
  /// If not 0, each region tries this many candidates and there is no clock.
  int64_t maxCandidates = 0;
  /// Files to replay measurements from, and to record them in.
  std::string timings, recordTimings;
  /// The program that runs candidates. If empty, `luminal-worker` is looked for
  /// beside the running tool or library.
  std::string worker;
  StrategyKind strategy = StrategyKind::Tree;
  /// If not, a region starts as it was written, and no modelled time decides
  /// which of its structures is tried or wins.
  bool usesPrior = true;
  /// Whether to partition the module first, which lets the search choose the
  /// borders between regions.
  bool partitions = false;
  /// Another thread may set it. The search then soon fails, and the cache keeps
  /// what was measured before.
  const std::atomic<bool> *interrupt = nullptr;
  /// If not 0, the most bytes for intermediates.
  int64_t memoryLimit = 0;

  bool isInterrupted() const { return interrupt && *interrupt; }
};

/// A candidate became the best of its region.
struct Improvement {
  /// Seconds since the region's search began, and measured seconds of one
  /// launch.
  double searchSeconds = 0, runSeconds = 0;
  int64_t candidate = 0;
};

/// The seconds of one launch of a candidate that passed.
struct Sample {
  double modelled = 0, measured = 0;
};

/// How one distinct region got its schedule.
struct RegionStatistics {
  std::string name;
  int64_t launches = 0;
  bool cached = false;
  /// In this call alone. The winner is an ordinal, where 0 is the cost model's
  /// pick or the cached winner.
  int64_t candidatesMeasured = 0;
  std::optional<int64_t> winner;
  /// Measured seconds of one launch of the winner and of the cost model's pick;
  /// 0 if never measured.
  double winnerSeconds = 0, pickSeconds = 0;
  /// In this call alone, from its first candidate that passed to its winner. A
  /// candidate comes again once it has been compared directly with the first.
  std::vector<Improvement> history;
  /// In this call alone, in the order of the candidates.
  std::vector<Sample> samples;
};

struct SearchStatistics {
  /// Launches in the module.
  int64_t regions = 0;
  /// One entry for each distinct region, in the module's order.
  std::vector<RegionStatistics> distinctRegions;
  /// In this call alone. A rejected candidate crashed, hung or was wrong.
  int64_t candidatesMeasured = 0, candidatesRejected = 0;
  /// The rules that the winners needed.
  std::set<std::string> rulesUsed;
  /// What the module was partitioned with, if this call did that.
  std::optional<int64_t> regionSize;
  /// What `recompute` was given, if this call chose that.
  std::optional<int64_t> recomputeEffort;
};

/// Schedules each partitioned or saturated region of `module`, and leaves a
/// scheduled one as it is. Errors, and a warning for each rejected candidate,
/// are diagnostics. Shows progress if standard error is a terminal.
FailureOr<SearchStatistics> scheduleModule(ModuleOp module,
                                           const SearchOptions &options);

/// Runs `count` random programs from the e-graph of each region that is not yet
/// scheduled against the reference, and leaves `module` as it is. Each that
/// disagrees gets an error which names its rules, and makes the result a
/// failure. Otherwise the result is the number of programs that were run.
FailureOr<int64_t> checkCandidates(ModuleOp module, int64_t count,
                                   const SearchOptions &options);

/// The machine code in the cache folder `cacheDir`, or null if that is empty.
std::unique_ptr<ObjectStore> openObjectStore(StringRef cacheDir);

} // namespace mlir::luminal

#endif
