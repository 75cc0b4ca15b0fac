// Schedules a module: the cache, the cost model's picks, and one budget.

#include "Luminal/Search/Search.h"

#include "Clock.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/Stages.h"
#include "ModuleSearch.h"
#include "RegionText.h"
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

static int64_t bytesOf(Type tensor) {
  return static_cast<int64_t>(toRuntimeType(tensor).bytes());
}

SearchSession::SearchSession(const SearchOptions &options, MLIRContext *context)
    : options(options),
      // What a cache holds differs between machines, and replayed times are not
      // this machine's.
      cache(options.timings.empty() ? options.cacheDir : "", context),
      runsHere(
          !llvm::errorToBool(checkRunsOn(options.target, options.device))) {}

ModuleSearch::ModuleSearch(ModuleOp module, SearchSession &session,
                           StringRef prefix)
    : module(module), session(session), options(session.options),
      prefix(prefix) {
  int64_t count = 0;
  DenseSet<Value> counted;
  int64_t largestResult = 0;
  module.walk([&](LaunchOp launch) {
    ++launches[launch.getCalleeAttr().getAttr()];
    ++count;
    for (Value input : launch.getInputs())
      if (!input.getDefiningOp<LaunchOp>() && counted.insert(input).second)
        programBytes += bytesOf(input.getType());
    int64_t results = 0;
    for (Type type : launch.getResultTypes())
      results += bytesOf(type);
    largestResult = std::max(largestResult, results);
  });
  // Activations take turns in one arena.
  programBytes += largestResult * std::min<int64_t>(count, 3);

  for (RegionOp region : module.getOps<RegionOp>()) {
    if (region.isScheduled())
      continue;
    Job &job = jobs.emplace_back();
    job.region = region;
    job.launches = std::max<int64_t>(1, launches[region.getSymNameAttr()]);
    job.source = printReference(region, options.rules, options.target);
    job.key = scheduleKey(printRegion(region), options);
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
  if (!session.worker)
    session.worker = llvm::expectedToOptional(WorkerProcess::find(options));
  if (!session.worker)
    return;
  session.progress.show(("rechecking @" + job.region.getSymName()).str());
  std::unique_ptr<Bench> bench = createWorkerBench(
      *session.worker, {.source = job.source,
                        .target = options.target,
                        .device = options.device,
                        .seed = options.seed,
                        .softEnd = now() + kRecheckSeconds / 6,
                        .hardEnd = now() + kRecheckSeconds});
  Trial trial;
  trial.candidate.region = job.schedule.region->clone();
  trial.candidate.seconds = job.schedule.seconds;
  Outcome outcome = bench->run(Step::Final, trial, nullptr);
  if (outcome.passed())
    outcome = bench->run(Step::Hostile, trial, nullptr);
  session.progress.clear();
  // An interrupt may have cut the checks short.
  if (options.isInterrupted())
    return;
  if (outcome.passed()) {
    job.schedule.build = buildId();
    session.cache.store(job.key, job.schedule);
  } else if (outcome.kind == Outcome::Kind::Rejected) {
    ++session.statistics.candidatesRejected;
    emitWarning(job.region.getLoc())
        << "dropped the cached winner of @" << job.region.getSymName() << ": "
        << outcome.reason;
    session.cache.remove(job.key);
    job.schedule = {};
    job.statistics.cached = false;
  }
}

LogicalResult ModuleSearch::lookUp(Job &job) {
  if (std::optional<Schedule> found = session.cache.load(job.key, job.region)) {
    job.schedule = std::move(*found);
    job.statistics.cached = true;
  }
  if (job.statistics.cached && job.schedule.build != buildId()) {
    if (!job.schedule.isMeasured())
      job.schedule.region = nullptr;
    else if (session.runsHere)
      recheck(job);
  }
  if (options.cacheOnly && !job.statistics.cached)
    return emitError(job.region.getLoc())
           << "region @" << job.region.getSymName() << " is not in the cache";
  return success();
}

static Candidate pick(RegionOp region, const SearchOptions &options) {
  saturate(region, options.rules, options.target);
  Extractor extractor(region, options.target, options.rules);
  return options.usesPrior ? extractor.pick() : extractor.start();
}

LogicalResult ModuleSearch::prepare(double end) {
  std::vector<std::pair<Job *, Candidate *>> missing, unpicked;
  for (Job &job : jobs) {
    if (failed(lookUp(job)))
      return failure();
    if (job.schedule.region)
      continue;
    auto [entry, isNew] = session.picks.try_emplace(job.key);
    missing.emplace_back(&job, &entry->second);
    if (isNew)
      unpicked.push_back(missing.back());
  }
  parallelForEach(module.getContext(), unpicked, [&](auto entry) {
    if (now() < end && !options.isInterrupted())
      *entry.second = pick(entry.first->region, options);
  });
  if (failed(session.checkInterrupt(module.getLoc())))
    return failure();
  for (auto [job, candidate] : missing) {
    if (!candidate->region)
      continue;
    Schedule &schedule = job->schedule;
    schedule.region = candidate->region->clone();
    schedule.choices = candidate->choices;
    schedule.build = buildId();
    job->isNew = true;
    if (schedule.allowance == 0)
      schedule.weight = std::clamp(candidate->seconds, 1e-9, 1e9);
  }
  std::erase_if(session.picks,
                [](const auto &entry) { return !entry.second.region; });
  return success();
}

LogicalResult ModuleSearch::findWorker() {
  if (session.replayed || session.worker)
    return success();
  llvm::Expected<WorkerProcess> found = WorkerProcess::find(options);
  if (!found)
    return emitError(module.getLoc()) << toString(found.takeError());
  session.worker = std::move(*found);
  return success();
}

std::unique_ptr<Bench> ModuleSearch::openBench(Job &job, double end,
                                               double hardEnd) {
  if (session.replayed)
    return session.replayed->replay(prefix + job.region.getSymName().str());
  return createWorkerBench(*session.worker,
                           {job.source, options.target, options.device,
                            options.seed, getEvictBytes(job), end, hardEnd});
}

std::optional<double> ModuleSearch::measure(Job &job, double end) {
  if (!session.replayed && !session.worker)
    session.worker = llvm::expectedToOptional(WorkerProcess::find(options));
  if (!session.replayed && !session.worker)
    return std::nullopt;
  Trial trial;
  trial.candidate.region = job.schedule.region->clone();
  trial.candidate.seconds = job.schedule.weight;
  Outcome outcome = openBench(job, end, end)->run(Step::First, trial, nullptr);
  observe(job, Step::First, trial, outcome);
  return outcome.passed() ? std::optional(outcome.seconds) : std::nullopt;
}

void ModuleSearch::observe(Job &job, Step step, const Trial &trial,
                           const Outcome &outcome) {
  StringRef name = job.region.getSymName();
  if (!options.recordTimings.empty())
    session.recorded.record(prefix + name.str(), trial.ordinal, step, outcome);
  if (step == Step::First && outcome.kind != Outcome::Kind::Unavailable) {
    ++session.statistics.candidatesMeasured;
    ++job.statistics.candidatesMeasured;
  }
  if (step == Step::First && outcome.passed())
    job.statistics.samples.push_back(
        {trial.candidate.seconds, outcome.seconds});
  if (outcome.kind == Outcome::Kind::Rejected) {
    ++session.statistics.candidatesRejected;
    session.progress.clear();
    emitWarning(job.region.getLoc())
        << "rejected candidate " << trial.ordinal << " of @" << name << ": "
        << outcome.reason << " (rules: "
        << llvm::join(rulesOf(trial.candidate.region.get()), ", ") << ")";
  } else if (outcome.kind == Outcome::Kind::Unavailable &&
             !outcome.reason.empty()) {
    // The time stays due, for when the fault is mended.
    job.allowance = 0;
    session.progress.clear();
    emitWarning(job.region.getLoc())
        << "cannot search @" << name << ": " << outcome.reason;
  }
}

void ModuleSearch::showProgress(Job &job, const Tournament &tournament) {
  double spent = now() - searchStart;
  std::string lead = session.hasClock()
                         ? ProgressLine::bar(spent / (searchEnd - searchStart))
                         : "searching";
  std::string text = llvm::formatv("{0} @{1}: {2:F0} s, {3} candidates", lead,
                                   job.region.getSymName(), spent,
                                   session.statistics.candidatesMeasured);
  if (tournament.getIncumbent())
    text += llvm::formatv(", best {0:F3} ms, {1:F2}x the first",
                          1e3 * job.schedule.seconds,
                          job.schedule.pickSeconds / job.schedule.seconds);
  session.progress.show(text);
}

/// Makes `schedule` say what `tournament` has found. Its first candidate took
/// `firstSeconds` by itself, or 0 if it failed, and was known to be `gain`
/// times as fast as the cost model's pick.
static void takeIncumbent(Schedule &schedule, const Tournament &tournament,
                          double firstSeconds, double gain) {
  const Trial &winner = *tournament.getIncumbent();
  const Outcome &first = tournament.getFirst().outcome;
  schedule.region = winner.candidate.region.get().clone();
  schedule.choices = winner.candidate.choices;
  schedule.build = buildId();
  schedule.seconds = winner.outcome.seconds;
  // A final has compared the two directly.
  if (first.passed() && first.seconds != firstSeconds)
    schedule.seconds *= firstSeconds / first.seconds;
  schedule.pickSeconds = first.passed() ? firstSeconds * gain : 0;
}

static std::unique_ptr<Strategy> createStrategy(StrategyKind kind,
                                                const StrategySetup &setup) {

  switch (kind) {
  case StrategyKind::Tree:
    return createTreeSearch(setup);
  case StrategyKind::Beam:
    return createBeamSearch(setup);
  case StrategyKind::Random:
    return createRandomSearch(setup);
  }
  llvm_unreachable("every kind is handled");
}

LogicalResult ModuleSearch::search(Job &job, double end, double hardEnd) {
  Schedule &schedule = job.schedule;
  double start = now(), saved = start;
  double had = schedule.allowance, due = job.getDue();
  double gain =
      schedule.isMeasured() ? schedule.pickSeconds / schedule.seconds : 1;
  // A resumed search should not draw the same candidates again.
  uint64_t seed = options.seed ^ std::bit_cast<uint64_t>(had);

  saturate(job.region, options.rules, options.target);
  Extractor extractor(job.region, options.target, options.rules);
  Candidate first = extractor.replay(schedule.choices);
  first.region = schedule.region->clone();
  std::string tree =
      schedule.isMeasured() ? session.cache.loadTree(job.key) : "";
  std::unique_ptr<Strategy> strategy = createStrategy(
      options.strategy, {extractor, first, seed, options.usesPrior, tree,
                         batchSizeFor(options.target)});
  std::unique_ptr<Bench> bench = openBench(job, end, hardEnd);

  Tournament::Limits limits;
  if (options.maxCandidates)
    limits.candidates = options.maxCandidates;
  if (std::isfinite(end)) {
    limits.lastTrial = end - std::min(0.1 * (end - start), 3.0);
    limits.lastFinal = end;
  }
  const Trial *taken = nullptr;
  bool hadWinner = false;
  double firstSeconds = 0;
  Tournament tournament(
      *bench, *strategy, limits,
      [&](Step step, const Trial &trial, const Outcome &what) {
        // An interrupt may have cut the checks short.
        if (options.isInterrupted())
          return;
        observe(job, step, trial, what);
        const Trial *incumbent = tournament.getIncumbent();
        bool isNew = std::exchange(taken, incumbent) != incumbent;
        hadWinner |= isNew;
        if (trial.ordinal == 0 && step == Step::First)
          firstSeconds = what.seconds;
        isNew |= trial.ordinal == 0 && step == Step::Final && what.passed();
        if (incumbent && isNew) {
          takeIncumbent(schedule, tournament, firstSeconds, gain);
          job.statistics.history.push_back(
              {now() - start, schedule.seconds, incumbent->ordinal});
        }
        if (incumbent && (isNew || now() > saved + kSaveInterval)) {
          saved = now();
          schedule.allowance = had + std::min(saved - start, due);
          session.cache.store(job.key, schedule);
          session.cache.storeTree(job.key, *strategy);
        }
        showProgress(job, tournament);
      });
  tournament.run(std::move(first));
  session.progress.clear();
  if (failed(session.checkInterrupt(job.region.getLoc())))
    return failure();

  if (const Trial *winner = tournament.getIncumbent()) {
    job.statistics.winner = winner->ordinal;
    session.cache.storeTree(job.key, *strategy);
    return success();
  }
  if (!hadWinner &&
      tournament.getFirst().outcome.kind != Outcome::Kind::Rejected)
    return success();
  session.cache.remove(job.key);
  return emitError(job.region.getLoc())
         << "no candidate of @" << job.region.getSymName()
         << " passed its check";
}

LogicalResult ModuleSearch::spendBudget() {
  bool hasClock = session.hasClock();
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
  if (!queue.empty() && failed(findWorker()))
    return failure();

  searchStart = now();
  double end = hasClock ? searchStart + dues - session.borderSeconds : INFINITY;
  searchEnd = end;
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
    session.cache.store(job->key, job->schedule);
  }
  return success();
}

void ModuleSearch::finish() {
  for (int64_t count : llvm::make_second_range(launches))
    session.statistics.regions += count;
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
    session.statistics.distinctRegions.push_back(entry);
    session.statistics.rulesUsed.merge(rulesOf(region));
  }
}

LogicalResult ModuleSearch::run() {
  if (failed(prepare()))
    return failure();
  for (Job &job : jobs)
    if (job.isNew)
      session.cache.store(job.key, job.schedule);
  if (session.measures() && failed(spendBudget()))
    return failure();
  finish();
  return success();
}

FailureOr<SearchStatistics>
mlir::luminal::scheduleModule(ModuleOp module, const SearchOptions &options) {
  auto fail = [&](llvm::Error error) {
    return emitError(module.getLoc()) << toString(std::move(error));
  };
  if (!std::isfinite(options.budget) || options.budget < 0)
    return emitError(module.getLoc(), "the budget must be 0 or more seconds");
  if (options.maxCandidates < 0)
    return emitError(module.getLoc(), "max-candidates must be 0 or more");
  SearchSession session(options, module.getContext());
  if (!options.timings.empty()) {
    llvm::Expected<Timings> timings = Timings::read(options.timings);
    if (!timings)
      return fail(timings.takeError());
    session.replayed = std::move(*timings);
  }
  if (options.partitions && (failed(chooseWhatIsKept(module, session)) ||
                             failed(partitionBySearch(module, session))))
    return failure();
  if (failed(options.memoryLimit ? searchWithinLimit(module, session)
                                 : ModuleSearch(module, session).run()))
    return failure();
  if (!options.recordTimings.empty())
    if (llvm::Error error = session.recorded.write(options.recordTimings))
      return fail(std::move(error));
  return std::move(session.statistics);
}

llvm::Expected<StrategyKind> mlir::luminal::parseStrategy(StringRef name) {
  constexpr std::array<StringLiteral, 3> kNames = {"tree", "beam", "random"};
  const auto *found = llvm::find(kNames, name);
  if (found == kNames.end())
    return llvm::createStringError("there is no strategy '" + name + "': use " +
                                   llvm::join(kNames, ", "));
  return static_cast<StrategyKind>(found - kNames.begin());
}
