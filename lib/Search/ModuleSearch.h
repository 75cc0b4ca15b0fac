// The search of one partitioned module.

#ifndef LUMINAL_SEARCH_MODULESEARCH_H
#define LUMINAL_SEARCH_MODULESEARCH_H

#include "Cache.h"
#include "Progress.h"
#include "Timings.h"
#include "Tournament.h"
#include "WorkerProcess.h"

namespace mlir::luminal {

/// What the searches of all partitions of one program share.
struct SearchSession {
  SearchSession(const SearchOptions &options, MLIRContext *context);

  bool measures() const {
    return !options.cacheOnly &&
           (replayed ||
            (runsHere && (options.budget > 0 || options.maxCandidates)));
  }
  bool hasClock() const { return !replayed && !options.maxCandidates; }
  LogicalResult checkInterrupt(Location loc) const {
    if (options.isInterrupted())
      return emitError(loc, "the search was interrupted");
    return success();
  }

  const SearchOptions &options;
  ScheduleCache cache;
  bool runsHere;
  std::optional<WorkerProcess> worker;
  std::optional<Timings> replayed;
  Timings recorded;
  ProgressLine progress;
  /// The cost model's picks so far, by key.
  std::map<std::string, Candidate> picks;
  /// The part of the budget that went into choosing the partition.
  double borderSeconds = 0;
  SearchStatistics statistics;
};

/// One region that needs a schedule.
struct Job {
  RegionOp region;
  int64_t launches = 0;
  /// What its candidates are checked against.
  std::string source;
  std::string key;
  /// Its region is null until there is one.
  Schedule schedule;
  /// Whether that is a pick which the cache lacks.
  bool isNew = false;
  RegionStatistics statistics;
  /// Its part of the budget.
  double allowance = 0;

  double getWeight() const {
    return schedule.weight * static_cast<double>(launches);
  }
  /// The seconds that it has not had yet.
  double getDue() const {
    return allowance > schedule.allowance * (1 + 1e-9)
               ? allowance - schedule.allowance
               : 0;
  }
};

class ModuleSearch {
public:
  /// `prefix` comes before the name of each region in timings.
  ModuleSearch(ModuleOp module, SearchSession &session, StringRef prefix = "");

  /// Gives each job its cached schedule or else the cost model's pick, and
  /// begins no pick after `end`.
  LogicalResult prepare(double end = INFINITY);
  /// The measured seconds of the job's schedule, if it passes by `end`.
  std::optional<double> measure(Job &job, double end);
  /// Prepares, spends the budget, and writes the schedules into the module.
  LogicalResult run();

  std::vector<Job> jobs;

private:
  LogicalResult lookUp(Job &job);
  void recheck(Job &job);
  LogicalResult findWorker();
  std::unique_ptr<Bench> openBench(Job &job, double end, double hardEnd);
  LogicalResult spendBudget();
  LogicalResult search(Job &job, double end, double hardEnd);
  void observe(Job &job, Step step, const Trial &trial, const Outcome &outcome);
  void showProgress(Job &job, const Tournament &tournament);
  int64_t getEvictBytes(const Job &job) const;
  void finish();

  ModuleOp module;
  SearchSession &session;
  const SearchOptions &options;
  std::string prefix;
  /// The launches of each region, scheduled or not.
  DenseMap<StringAttr, int64_t> launches;
  /// The size of all that the launches read and write.
  int64_t programBytes = 0;
  double searchStart = 0, searchEnd = 0;
};

/// Partitions `module` with the size of regions that the cache holds for it. If
/// there is none and the session measures, other sizes are tried first.
LogicalResult partitionBySearch(ModuleOp module, SearchSession &session);

/// If a function asks for it or there is a memory limit, has `module` compute
/// some values again. The cost model compares the picks of a few efforts.
LogicalResult chooseWhatIsKept(ModuleOp module, SearchSession &session);
/// Runs a `ModuleSearch` whose result fits the memory limit, or fails.
LogicalResult searchWithinLimit(ModuleOp module, SearchSession &session);

} // namespace mlir::luminal

#endif
