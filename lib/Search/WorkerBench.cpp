#include "WorkerBench.h"

#include "Clock.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Search/Duel.h"
#include "Luminal/Search/TestInputs.h"
#include "Luminal/Target/CpuCompiler.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/RuleRegistry.h"
#include "RegionText.h"
#include "Strategy.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Outcome::Kind;

/// The most seconds for what should take next to none.
constexpr double kPatience = 120;
/// The seconds that any candidate has to be built. CUDA's driver may take 5 for
/// a kernel that is far larger than the first.
constexpr double kBuildSeconds = 4, kCudaBuildSeconds = 10;
/// The seconds that any run has when nothing is short of time.
constexpr double kUnhurriedRun = 30;
/// A timed sample repeats a short run for about this long.
constexpr double kSampleSeconds = 1e-3;
/// A run that is longer than this spends little of its time filling the caches.
constexpr double kLongRun = 20e-3;
/// A run that takes this many times what it should is not slow, but hung.
constexpr double kHung = 1000;
/// The parts of a region's time that references for hostile inputs may take,
/// and may take once a candidate's arithmetic is not that of the source.
constexpr double kHostileShare = 0.15, kRewrittenShare = 0.5;

static Outcome scaleTo(Outcome outcome, double seconds) {
  for (double &part : outcome.kernelSeconds)
    part *= seconds / outcome.seconds;
  outcome.seconds = seconds;
  return outcome;
}

/// The rules that changed the arithmetic of `trial`, beyond the order of sums.
static std::set<std::string> getRewrites(const Trial &trial) {
  std::set<std::string> names = rulesOf(trial.candidate.region.get());
  std::erase_if(names, [](const std::string &name) {
    const RewriteRule *rule = findRewriteRule(name);
    return !rule || (rule->stage != RuleStage::Algebra &&
                     rule->stage != RuleStage::Rebase);
  });
  return names;
}

namespace {

class WorkerBench : public Bench {
public:
  WorkerBench(WorkerProcess &worker, BenchSetup setup)
      : worker(worker), setup(std::move(setup)),
        span(std::clamp(this->setup.softEnd - now(), 0.1, 60.0)) {
    // That driver flushes the cache itself before each timed run.
    if (isCuda())
      this->setup.evictBytes = 0;
  }

  void prepare(ArrayRef<Candidate> candidates) override {
    upcoming.clear();
    if (setup.target.cores > 1)
      for (const Candidate &candidate : candidates)
        upcoming.push_back(printRegion(candidate.region.get()));
    built = 0;
  }

  Outcome run(Step step, const Trial &trial, const Trial *incumbent) override {
    Outcome outcome = step == Step::Hostile
                          ? checkHostile(trial, incumbent)
                          : checkAndTime(step, trial, incumbent);
    // A wrong program may have written anywhere in the worker's memory.
    if (outcome.kind == Kind::Rejected)
      worker.stop();
    return outcome;
  }

private:
  Reply call(const Request &request, double seconds) {
    return worker.call(request, std::min(seconds, setup.hardEnd - now()));
  }

  bool isCuda() const { return kindOf(setup.target) == TargetKind::Cuda; }

  double getBuildLimit() const {
    if (firstBuildSeconds == 0 || setup.isUnhurried)
      return kPatience;
    return (isCuda() ? kCudaBuildSeconds : kBuildSeconds) +
           3 * firstBuildSeconds;
  }

  /// If `region` is to come and is not built, builds it and as many after it as
  /// keep the cores busy. More would delay its timing for nothing.
  void buildAhead(const std::string &region) {
    size_t position = llvm::find(upcoming, region) - upcoming.begin();
    size_t count =
        std::min(upcoming.size() - position,
                 std::max<size_t>(kBatch, runtime::os::usableCpus()));
    if (position < built || count < 2)
      return;
    Request request{.kind = Request::Kind::Build,
                    .regions = ArrayRef(upcoming).slice(position, count)};
    built = position + count;
    // A failure blames no one: each candidate is then built by itself.
    if (!call(request, 2 * getBuildLimit()).outcome.passed()) {
      upcoming.erase(upcoming.begin(), upcoming.begin() + built);
      built = 0;
    }
  }

  /// Makes the worker ready for this region, again if it was stopped.
  Outcome open() {
    if (isOpen && worker.isRunning())
      return {};
    Outcome outcome = start();
    // No candidate has run yet, so what ended the worker may have passed.
    if (outcome.kind == Kind::Rejected)
      outcome = start();
    isOpen = outcome.passed();
    if (isOpen)
      return outcome;
    return Outcome::failure(Kind::Unavailable,
                            outcome.kind == Kind::CutOff ? "" : outcome.reason);
  }

  Outcome start() {
    programs.clear();
    built = 0;
    hostileSets.clear();
    hostileSeconds = 0;
    std::vector<std::string> plugins;
    for (const runtime::DevicePlugin &plugin : runtime::listDevicePlugins())
      if (plugin.entry->name == setup.device)
        plugins.push_back(plugin.path);
    Outcome outcome = call({.kind = Request::Kind::Open,
                            .regions = {setup.source},
                            .build = buildId().str(),
                            .target = setup.target.toJson(),
                            .device = setup.device,
                            .seed = setup.seed,
                            .evictBytes = setup.evictBytes,
                            .plugins = plugins},
                           kPatience)
                          .outcome;
    if (!outcome.passed())
      return outcome;
    return sampleReference(0, std::min(0.1 * span, 1.0), kPatience);
  }

  Outcome sampleReference(int64_t inputs, double seconds, double limit) {
    return call({.kind = Request::Kind::Reference,
                 .inputs = inputs,
                 .seconds = seconds,
                 .limit = limit},
                limit + kPatience)
        .outcome;
  }

  /// Loads `trial`, and keeps `other` if that is loaded.
  Outcome load(const Trial &trial, const Trial *other) {
    if (Outcome outcome = open(); !outcome.passed())
      return outcome;
    if (programs.contains(trial.ordinal))
      return {};
    std::string region = printRegion(trial.candidate.region.get());
    buildAhead(region);
    if (Outcome outcome = open(); !outcome.passed())
      return outcome;
    int64_t keep = other ? other->ordinal : -1;
    std::erase_if(programs, [&](auto &entry) { return entry.first != keep; });
    double begin = now();
    Reply reply = call({.kind = Request::Kind::Load,
                        .regions = {region},
                        .slot = trial.ordinal,
                        .keep = keep},
                       getBuildLimit());
    if (!reply.outcome.passed())
      return reply.outcome;
    programs[trial.ordinal] = std::move(reply);
    if (firstBuildSeconds == 0)
      firstBuildSeconds = now() - begin;
    return {};
  }

  /// One poisoned run. Only a run that twice outlasts all reason has hung, so
  /// that neither a poor schedule nor a stalled machine is taken for a fault.
  Outcome runOnce(const Trial &trial, const Trial *incumbent, int64_t inputs) {
    double expected = std::max(trial.candidate.seconds,
                               incumbent ? incumbent->outcome.seconds : 0);
    double limit =
        incumbent ? 2 + 20 * incumbent->outcome.seconds : 5 + 200 * expected;
    if (setup.isUnhurried)
      limit = std::max(limit, kUnhurriedRun);
    for (int attempt = 0; attempt < 2; ++attempt) {
      if (Outcome outcome = load(trial, incumbent); !outcome.passed())
        return outcome;
      Outcome outcome = call({.kind = Request::Kind::Run,
                              .slot = trial.ordinal,
                              .inputs = inputs},
                             limit)
                            .outcome;
      // Hostile inputs may be slow through subnormals.
      if (outcome.kind != Kind::CutOff || inputs != 0 ||
          limit < kHung * expected || now() >= setup.hardEnd)
        return outcome;
    }
    return Outcome::failure(Kind::Rejected, "it hung");
  }

  /// On success, gives the times of the one run.
  Outcome runAndCheck(const Trial &trial, const Trial *incumbent,
                      int64_t inputs) {
    Outcome ran = runOnce(trial, incumbent, inputs);
    if (!ran.passed())
      return ran;
    double seconds = std::min(0.01 * span, 0.2);
    Outcome checked =
        call({.kind = Request::Kind::Check, .seconds = seconds}, kPatience)
            .outcome;
    return checked.passed() ? ran : checked;
  }

  /// Whether the worker has a reference for this hostile input set, which it
  /// gets if that fits into `share` of the time.
  bool prepareHostile(int64_t inputs, double share) {
    HostileSet &set = hostileSets[inputs];
    double limit =
        std::min(share * span - hostileSeconds, setup.softEnd - now());
    if (!set.isReady && share > set.triedShare && limit > 0) {
      double begin = now();
      double seconds = std::min(0.01 * span, 0.1);
      set = {sampleReference(inputs, seconds, limit).passed(), share};
      hostileSeconds += now() - begin;
    }
    return set.isReady;
  }

  Outcome checkHostile(const Trial &trial, const Trial *incumbent) {
    std::set<std::string> rewrites = getRewrites(trial);
    double share = rewrites.empty() ? kHostileShare : kRewrittenShare;
    bool needsAll =
        incumbent && !std::ranges::includes(getRewrites(*incumbent), rewrites);
    for (int64_t inputs = 1; inputs < kInputSets; ++inputs) {
      Outcome outcome = load(trial, incumbent);
      if (outcome.passed() && prepareHostile(inputs, share) &&
          worker.isRunning())
        outcome = runAndCheck(trial, incumbent, inputs);
      else if (outcome.passed() && needsAll)
        outcome = Outcome::failure(Kind::CutOff,
                                   "there is no time for the hostile inputs");
      // With nothing to fall back on, the check on random inputs must do.
      if (outcome.kind != Kind::Rejected && !outcome.passed() && !incumbent)
        break;
      if (!outcome.passed())
        return outcome;
    }
    return {};
  }

  /// Whether another candidate may have pushed out of the caches what `trial`
  /// would find there in its program.
  bool needsWarmUp(const Trial &trial, double seconds) {
    if (seconds < 2 * kSampleSeconds)
      return true;
    if (seconds > kLongRun || lastTimed == trial.ordinal ||
        setup.target.caches.empty())
      return false;
    int64_t own = programs.at(trial.ordinal).ownBytes;
    int64_t lastLevel = setup.target.caches.back().bytes;
    return own > lastLevel / 4 && own < 2 * lastLevel;
  }

  /// The times of `trial`, whose run takes about `seconds`.
  Outcome sample(const Trial &trial, double seconds) {
    bool isCold = setup.evictBytes > 0 || isCuda();
    bool warmUp = !isCold && needsWarmUp(trial, seconds);
    lastTimed = trial.ordinal;
    double runs = std::clamp(kSampleSeconds / seconds, 1.0, isCold ? 3.0 : 200);
    return call({.kind = Request::Kind::Time,
                 .slot = trial.ordinal,
                 .runs = static_cast<int64_t>(runs),
                 .warmUps = warmUp},
                5 + 20 * seconds)
        .outcome;
  }

  Outcome timeAlone(const Trial &trial, const Outcome &once) {
    std::vector<Outcome> rounds;
    while (rounds.size() < 5 && now() < setup.softEnd) {
      Outcome outcome = sample(trial, once.seconds);
      if (outcome.kind == Kind::Rejected)
        return outcome;
      if (!outcome.passed())
        break;
      rounds.push_back(std::move(outcome));
    }
    llvm::sort(rounds, [](const Outcome &a, const Outcome &b) {
      return a.seconds < b.seconds;
    });
    return rounds.empty() ? once : rounds[(rounds.size() - 1) / 4];
  }

  Outcome timeAgainst(const Trial &trial, const Trial &incumbent, Outcome best,
                      bool thorough) {
    if (!load(incumbent, &trial).passed() || !programs.contains(trial.ordinal))
      return Outcome::failure(Kind::CutOff, "the incumbent did not load");
    Duel duel(programs[trial.ordinal].kernels,
              programs[incumbent.ordinal].kernels, thorough);
    std::vector<double> incumbentSeconds;
    // Who runs twice in a row has the warmer caches, and the challenger has
    // just run.
    bool incumbentFirst = true;
    do {
      Outcome ours, theirs;
      if (incumbentFirst)
        theirs = sample(incumbent, incumbent.outcome.seconds);
      if (theirs.passed())
        ours = sample(trial, best.seconds);
      if (!incumbentFirst && ours.passed())
        theirs = sample(incumbent, incumbent.outcome.seconds);
      if (!ours.passed() || !theirs.passed())
        return ours.passed() ? theirs : ours;
      duel.addRound(ours.kernelSeconds, theirs.kernelSeconds);
      incumbentSeconds.push_back(theirs.seconds);
      if (ours.seconds < best.seconds)
        best = ours;
      incumbentFirst = !incumbentFirst;
    } while (!duel.isDecided() && now() < setup.softEnd);

    pace = lowerQuartile(incumbentSeconds) / incumbent.outcome.seconds;
    return scaleTo(std::move(best),
                   incumbent.outcome.seconds * duel.getRatio());
  }

  Outcome checkAndTime(Step step, const Trial &trial, const Trial *incumbent) {
    Outcome once = runAndCheck(trial, incumbent, 0);
    if (!once.passed())
      return once;
    if (!incumbent)
      return step == Step::First ? timeAlone(trial, once) : once;
    // A first run is cold, and waits for sleeping threads.
    if (once.seconds > 2.5 * pace * incumbent->outcome.seconds + 2e-3)
      return scaleTo(once, once.seconds / pace);
    return timeAgainst(trial, *incumbent, once, step == Step::Final);
  }

  WorkerProcess &worker;
  BenchSetup setup;
  /// The seconds that the time for checking is a part of.
  double span;

  double firstBuildSeconds = 0;
  /// What the incumbent took in the last duel, over the seconds that it keeps.
  double pace = 1;

  /// What `prepare` announced.
  std::vector<std::string> upcoming;

  // What the running worker holds.
  bool isOpen = false;
  /// The position in `upcoming` after the last that it has built.
  size_t built = 0;
  /// What `Load` said of each loaded trial, by its ordinal.
  std::map<int64_t, Reply> programs;
  int64_t lastTimed = -1;
  struct HostileSet {
    bool isReady = false;
    double triedShare = 0;
  };
  std::map<int64_t, HostileSet> hostileSets;
  /// What their references took.
  double hostileSeconds = 0;
};

} // namespace

std::unique_ptr<Bench> mlir::luminal::createWorkerBench(WorkerProcess &worker,
                                                        BenchSetup setup) {
  return std::make_unique<WorkerBench>(worker, std::move(setup));
}
