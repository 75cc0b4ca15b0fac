// Schedules a module: the cache, the cost model's picks, and one budget.

#include "Luminal/Search/Search.h"

#include "Cache.h"
#include "Clock.h"
#include "Luminal/Transforms/Stages.h"
#include "Progress.h"
#include "RegionText.h"
#include "Timings.h"
#include "Tournament.h"
#include "WorkerBench.h"
#include "mlir/IR/Threading.h"

using namespace mlir;
using namespace mlir::luminal;

/// Less time than this is not enough to compare a region's candidates.
constexpr double kLeastSlice = 1.5;
/// How far work in progress may run past the budget.
constexpr double kGrace = 1;
/// The most seconds for checking a winner of another build.
constexpr double kRecheckSeconds = 60;
/// The longest stretch of search that an interruption can lose.
constexpr double kSaveInterval = 2;

namespace {

/// One region that needs a schedule.
struct Job {
  RegionOp region;
  int64_t launches = 0;
  /// The region as it came.
  std::string source;
  std::string key;
  /// Its region is null until there is one.
  Schedule schedule;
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
  ModuleSearch(ModuleOp module, const SearchOptions &options)
      : module(module), options(options), cache(options.cacheDir),
        runsHere(!llvm::errorToBool(checkRunsOnHost(options.target))) {}

  FailureOr<SearchStatistics> run();

private:
  LogicalResult fail(llvm::Error error) {
    return emitError(module.getLoc()) << toString(std::move(error));
  }
  void collectJobs();
  LogicalResult lookUp(Job &job);
  void recheck(Job &job);
  void pick(Job &job) const;
  LogicalResult spendBudget();
  LogicalResult search(Job &job, double end, double hardEnd);
  void observe(Job &job, Step step, const Trial &trial, const Outcome &outcome);
  void showProgress(Job &job, const Tournament &tournament);
  int64_t getEvictBytes(const Job &job) const;
  void finish();

  ModuleOp module;
  const SearchOptions &options;
  ScheduleCache cache;
  bool runsHere;
  std::vector<Job> jobs;
  /// The launches of each region, scheduled or not.
  DenseMap<StringAttr, int64_t> launches;
  /// The size of all that the launches read and write.
  int64_t programBytes = 0;
  std::optional<WorkerProcess> worker;
  std::optional<Timings> replayed;
  Timings recorded;
  ProgressLine progress;
  double searchStart = 0;
  SearchStatistics statistics;
};

} // namespace

static int64_t bytesOf(Type tensor) {
  return static_cast<int64_t>(toRuntimeType(tensor).bytes());
}

void ModuleSearch::collectJobs() {
  DenseSet<Value> counted;
  int64_t largestResult = 0;
  module.walk([&](LaunchOp launch) {
    ++launches[launch.getCalleeAttr().getAttr()];
    ++statistics.regions;
    for (Value input : launch.getInputs())
      if (!input.getDefiningOp<LaunchOp>() && counted.insert(input).second)
        programBytes += bytesOf(input.getType());
    int64_t results = 0;
    for (Type type : launch.getResultTypes())
      results += bytesOf(type);
    largestResult = std::max(largestResult, results);
  });
  // Activations take turns in one arena.
  programBytes += largestResult * std::min<int64_t>(statistics.regions, 3);

  for (RegionOp region : module.getOps<RegionOp>()) {
    if (region.isScheduled())
      continue;
    Job &job = jobs.emplace_back();
    job.region = region;
    job.launches = std::max<int64_t>(1, launches[region.getSymNameAttr()]);
    job.source = printRegion(region);
    job.key = scheduleKey(job.source, options);
  }
}

int64_t ModuleSearch::getEvictBytes(const Job &job) const {
  if (options.target.caches.empty())
    return 0;
  int64_t lastLevel = options.target.caches.back().bytes;
  if (programBytes <= lastLevel)
    return 0;
  RegionOp region = job.region;
  int64_t others = programBytes;
  for (Type type : region.getBody()->getArgumentTypes())
    others -= bytesOf(type);
  for (Type type : region.getYielded().getTypes())
    others -= bytesOf(type);
  return std::clamp<int64_t>(others, 0, lastLevel * 3 / 2);
}

/// Checks a winner of another build, and forgets it if it is wrong in this one.
void ModuleSearch::recheck(Job &job) {
  if (!worker)
    worker = llvm::expectedToOptional(WorkerProcess::find(options.worker));
  if (!worker)
    return;
  progress.show(("rechecking @" + job.region.getSymName()).str());
  std::unique_ptr<Bench> bench =
      createWorkerBench(*worker, {.source = job.source,
                                  .target = options.target,
                                  .seed = options.seed,
                                  .softEnd = now() + kRecheckSeconds / 6,
                                  .hardEnd = now() + kRecheckSeconds});
  Trial trial;
  trial.candidate.region = job.schedule.region->clone();
  trial.candidate.seconds = job.schedule.seconds;
  Outcome outcome = bench->run(Step::Final, trial, nullptr);
  if (outcome.passed())
    outcome = bench->run(Step::Hostile, trial, nullptr);
  progress.clear();
  if (outcome.passed()) {
    job.schedule.build = buildId();
    cache.store(job.key, job.schedule);
  } else if (outcome.kind == Outcome::Kind::Rejected) {
    ++statistics.candidatesRejected;
    emitWarning(job.region.getLoc())
        << "dropped the cached winner of @" << job.region.getSymName() << ": "
        << outcome.reason;
    cache.remove(job.key);
    job.schedule = {};
    job.statistics.cached = false;
  }
}

LogicalResult ModuleSearch::lookUp(Job &job) {
  if (std::optional<Schedule> found = cache.load(job.key, job.region)) {
    job.schedule = std::move(*found);
    job.statistics.cached = true;
  }
  if (job.statistics.cached && job.schedule.build != buildId()) {
    if (!job.schedule.isMeasured())
      job.schedule.region = nullptr;
    else if (runsHere)
      recheck(job);
  }
  if (options.cacheOnly && !job.statistics.cached)
    return emitError(job.region.getLoc())
           << "region @" << job.region.getSymName() << " is not in the cache";
  return success();
}

void ModuleSearch::pick(Job &job) const {
  saturate(job.region, options.rules);
  Candidate candidate =
      Extractor(job.region, options.target, options.rules).pick();
  Schedule &schedule = job.schedule;
  schedule.region = std::move(candidate.region);
  schedule.choices = std::move(candidate.choices);
  schedule.build = buildId();
  if (schedule.allowance == 0)
    schedule.weight = std::clamp(candidate.seconds, 1e-9, 1e9);
}

void ModuleSearch::observe(Job &job, Step step, const Trial &trial,
                           const Outcome &outcome) {
  StringRef name = job.region.getSymName();
  if (!options.recordTimings.empty())
    recorded.record(name, trial.ordinal, step, outcome);
  if (step == Step::First && outcome.kind != Outcome::Kind::Unavailable) {
    ++statistics.candidatesMeasured;
    ++job.statistics.candidatesMeasured;
  }
  if (outcome.kind == Outcome::Kind::Rejected) {
    ++statistics.candidatesRejected;
    progress.clear();
    emitWarning(job.region.getLoc())
        << "rejected candidate " << trial.ordinal << " of @" << name << ": "
        << outcome.reason << " (rules: "
        << llvm::join(rulesOf(trial.candidate.region.get()), ", ") << ")";
  } else if (outcome.kind == Outcome::Kind::Unavailable &&
             !outcome.reason.empty()) {
    // The time stays due, for when the fault is mended.
    job.allowance = 0;
    progress.clear();
    emitWarning(job.region.getLoc())
        << "cannot search @" << name << ": " << outcome.reason;
  }
}

void ModuleSearch::showProgress(Job &job, const Tournament &tournament) {
  std::string text = llvm::formatv("searching @{0}: {1:F0} s, {2} candidates",
                                   job.region.getSymName(), now() - searchStart,
                                   statistics.candidatesMeasured);
  if (tournament.getIncumbent())
    text += llvm::formatv(", best {0:F3} ms, {1:F2}x the first",
                          1e3 * job.schedule.seconds,
                          job.schedule.pickSeconds / job.schedule.seconds);
  progress.show(text);
}

/// Makes `schedule` say what `tournament` has found. `gain` is how much faster
/// than the cost model's pick its first candidate was known to be.
static void takeIncumbent(Schedule &schedule, const Tournament &tournament,
                          double gain) {
  const Trial &winner = *tournament.getIncumbent();
  const Outcome &first = tournament.getFirst().outcome;
  schedule.region = winner.candidate.region.get().clone();
  schedule.choices = winner.candidate.choices;
  schedule.build = buildId();
  schedule.seconds = winner.outcome.seconds;
  schedule.pickSeconds = first.passed() ? first.seconds * gain : 0;
}

LogicalResult ModuleSearch::search(Job &job, double end, double hardEnd) {
  Schedule &schedule = job.schedule;
  double start = now(), saved = start;
  double had = schedule.allowance, due = job.getDue();
  double gain =
      schedule.isMeasured() ? schedule.pickSeconds / schedule.seconds : 1;
  // A resumed search should not draw the same candidates again.
  uint64_t seed = options.seed ^ std::bit_cast<uint64_t>(had);

  saturate(job.region, options.rules);
  Extractor extractor(job.region, options.target, options.rules);
  Candidate first = extractor.replay(schedule.choices);
  first.region = schedule.region->clone();
  std::unique_ptr<Strategy> strategy =
      createLocalSearch(extractor, first, seed);
  std::unique_ptr<Bench> bench =
      replayed ? replayed->replay(job.region.getSymName())
               : createWorkerBench(*worker,
                                   {job.source, options.target, options.seed,
                                    getEvictBytes(job), end, hardEnd});

  Tournament::Limits limits;
  if (options.maxCandidates)
    limits.candidates = options.maxCandidates;
  if (std::isfinite(end)) {
    limits.lastTrial = end - std::min(0.1 * (end - start), 3.0);
    limits.lastFinal = end;
  }
  const Trial *taken = nullptr;
  bool hadWinner = false;
  Tournament tournament(
      *bench, limits, [&](Step step, const Trial &trial, const Outcome &what) {
        observe(job, step, trial, what);
        const Trial *incumbent = tournament.getIncumbent();
        bool isNew = std::exchange(taken, incumbent) != incumbent;
        hadWinner |= isNew;
        if (incumbent && isNew) {
          takeIncumbent(schedule, tournament, gain);
          job.statistics.history.push_back(
              {now() - start, schedule.seconds, incumbent->ordinal});
        }
        if (incumbent && (isNew || now() > saved + kSaveInterval)) {
          saved = now();
          schedule.allowance = had + std::min(saved - start, due);
          cache.store(job.key, schedule);
        }
        showProgress(job, tournament);
      });
  tournament.run(std::move(first), *strategy);
  progress.clear();

  if (const Trial *winner = tournament.getIncumbent()) {
    job.statistics.winner = winner->ordinal;
    return success();
  }
  if (!hadWinner &&
      tournament.getFirst().outcome.kind != Outcome::Kind::Rejected)
    return success();
  cache.remove(job.key);
  return emitError(job.region.getLoc())
         << "no candidate of @" << job.region.getSymName()
         << " passed its check";
}

LogicalResult ModuleSearch::spendBudget() {
  bool hasClock = !replayed && !options.maxCandidates;
  double weights = 0, dues = 0;
  for (const Job &job : jobs)
    weights += job.getWeight();
  std::vector<Job *> queue;
  for (Job &job : jobs) {
    job.allowance = hasClock ? options.budget * job.getWeight() / weights : 0;
    dues += job.getDue();
    if (hasClock ? job.getDue() > 0 : !job.schedule.isMeasured())
      queue.push_back(&job);
  }
  llvm::sort(queue, [](Job *a, Job *b) {
    return std::pair(-a->getWeight(), a) < std::pair(-b->getWeight(), b);
  });
  if (!queue.empty() && !replayed && !worker) {
    llvm::Expected<WorkerProcess> found = WorkerProcess::find(options.worker);
    if (!found)
      return fail(found.takeError());
    worker = std::move(*found);
  }

  searchStart = now();
  double end = hasClock ? searchStart + dues : INFINITY;
  for (Job *job : queue) {
    // What a region leaves unused goes to those after it.
    double left = end - now(), due = job->getDue();
    double slice = hasClock ? std::max(left * due / dues, kLeastSlice) : left;
    dues -= due;
    if (left - slice < kLeastSlice / 2)
      slice = left;
    bool isWorthwhile = job == queue.front() || slice >= kLeastSlice / 2;
    if (isWorthwhile &&
        failed(search(*job, now() + slice,
                      std::min(now() + 2 * slice, end) + kGrace)))
      return failure();
    job->schedule.allowance = std::max(job->schedule.allowance, job->allowance);
    cache.store(job->key, job->schedule);
  }
  return success();
}

void ModuleSearch::finish() {
  auto job = jobs.begin();
  for (RegionOp region : module.getOps<RegionOp>()) {
    RegionStatistics entry;
    if (job != jobs.end() && job->region == region) {
      adoptSchedule(region, *job->schedule.region);
      entry = job->statistics;
      entry.winnerSeconds = job->schedule.seconds;
      entry.pickSeconds = job->schedule.pickSeconds;
      ++job;
    }
    entry.name = region.getSymName();
    entry.launches = launches[region.getSymNameAttr()];
    statistics.distinctRegions.push_back(entry);
    statistics.rulesUsed.merge(rulesOf(region));
  }
}

FailureOr<SearchStatistics> ModuleSearch::run() {
  if (!std::isfinite(options.budget) || options.budget < 0)
    return emitError(module.getLoc(), "the budget must be 0 or more seconds");
  if (options.maxCandidates < 0)
    return emitError(module.getLoc(), "max-candidates must be 0 or more");
  if (!options.timings.empty()) {
    llvm::Expected<Timings> timings = Timings::read(options.timings);
    if (!timings)
      return fail(timings.takeError());
    replayed = std::move(*timings);
    // What the cache holds differs between machines, and these times are not
    // this machine's.
    cache = ScheduleCache("");
  }

  collectJobs();
  std::vector<Job *> missing;
  for (Job &job : jobs) {
    if (failed(lookUp(job)))
      return failure();
    if (!job.schedule.region)
      missing.push_back(&job);
  }
  parallelForEach(module.getContext(), missing, [&](Job *job) { pick(*job); });
  for (Job *job : missing)
    cache.store(job->key, job->schedule);

  bool measures = runsHere && (options.budget > 0 || options.maxCandidates);
  if (!options.cacheOnly && (replayed || measures) && failed(spendBudget()))
    return failure();
  if (!options.recordTimings.empty())
    if (llvm::Error error = recorded.write(options.recordTimings))
      return fail(std::move(error));
  finish();
  return std::move(statistics);
}

FailureOr<SearchStatistics>
mlir::luminal::scheduleModule(ModuleOp module, const SearchOptions &options) {
  return ModuleSearch(module, options).run();
}
