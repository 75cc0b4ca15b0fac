// Tests the compiler on a user's program, with random candidates.

#include "Luminal/Search/Search.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/Stages.h"
#include "Progress.h"
#include "RegionText.h"
#include "Strategy.h"
#include "WorkerBench.h"

using namespace mlir;
using namespace mlir::luminal;

/// Draws for one candidate before a neighbour of the pick stands in for it.
constexpr int kDraws = 200;

static Candidate drawPlausible(Extractor &extractor, const Candidate &pick,
                               std::mt19937_64 &random) {
  auto isPlausible = [&](const Candidate &candidate) {
    return candidate.seconds <= kHopeless * pick.seconds;
  };
  for (int draw = 0; draw < kDraws; ++draw)
    if (Candidate candidate = extractor.random(random); isPlausible(candidate))
      return candidate;
  std::vector<Candidate> near =
      extractor.neighbours(pick, pick.kernelSeconds, 1, random);
  if (!near.empty() && isPlausible(near.front()))
    return std::move(near.front());
  return extractor.replay(pick.choices);
}

namespace {

class RegionCheck {
public:
  RegionCheck(RegionOp region, WorkerProcess &worker,
              const SearchOptions &options)
      : region(region), options(options),
        bench(createWorkerBench(
            worker,
            {.source = printReference(region, options.rules, options.target),
             .target = options.target,
             .device = options.device,
             .seed = options.seed,
             .isUnhurried = true})) {}

  /// The number of random candidates that were run.
  FailureOr<int64_t> run(int64_t count) {
    OwningOpRef<RegionOp> saturated = region.clone();
    saturate(*saturated, options.rules, options.target);
    Extractor extractor(*saturated, options.target, options.rules);
    std::mt19937_64 random(options.seed);

    // The others are compared with the pick where the reference has no sample.
    Trial pick{0, extractor.pick(), {}};
    bool pickPassed = check(pick);
    int64_t passed = 0;
    for (int64_t ordinal = 1; ordinal <= count && !unavailable;) {
      std::vector<Candidate> batch;
      while (batch.size() < batchSizeFor(options.target) &&
             ordinal + std::ssize(batch) <= count)
        batch.push_back(drawPlausible(extractor, pick.candidate, random));
      bench->prepare(batch);
      for (size_t i = 0; i < batch.size() && !unavailable; ++i, ++ordinal) {
        progress.show(llvm::formatv("checking @{0}: candidate {1} of {2}",
                                    region.getSymName(), ordinal, count)
                          .str());
        passed += check({ordinal, std::move(batch[i]), {}});
      }
    }
    // Each disagreement with it has added a sample, which it may fail.
    if (pickPassed && !unavailable)
      check(pick);
    if (disagreed || unavailable)
      return failure();
    return passed;
  }

private:
  bool check(const Trial &trial) {
    Outcome outcome = bench->run(Step::Final, trial, nullptr);
    if (outcome.passed())
      outcome = bench->run(Step::Hostile, trial, nullptr);
    if (!outcome.passed())
      report(trial, outcome);
    return outcome.passed();
  }

  void report(const Trial &trial, const Outcome &outcome) {
    progress.clear();
    std::string name = llvm::formatv("candidate {0} of @{1}", trial.ordinal,
                                     region.getSymName());
    if (outcome.kind == Outcome::Kind::CutOff) {
      emitWarning(region.getLoc())
          << name << " was not checked: " << outcome.reason;
    } else if (outcome.kind == Outcome::Kind::Unavailable) {
      unavailable = true;
      emitError(region.getLoc())
          << "cannot check " << name << ": "
          << (outcome.reason.empty() ? "the reference takes too long"
                                     : outcome.reason);
    } else {
      disagreed = true;
      RegionOp scheduled = trial.candidate.region.get();
      InFlightDiagnostic error = emitError(region.getLoc());
      error << name << " disagrees with the reference: " << outcome.reason
            << " (rules: " << llvm::join(rulesOf(scheduled), ", ") << ")";
      error.attachNote(UnknownLoc::get(region.getContext()))
          << "the candidate is:\n"
          << printRegion(scheduled);
    }
  }

  RegionOp region;
  const SearchOptions &options;
  std::unique_ptr<Bench> bench;
  ProgressLine progress;
  bool disagreed = false, unavailable = false;
};

} // namespace

FailureOr<int64_t>
mlir::luminal::checkCandidates(ModuleOp module, int64_t count,
                               const SearchOptions &options) {
  auto fail = [&](llvm::Error error) {
    return emitError(module.getLoc())
           << "cannot check candidates: " << toString(std::move(error));
  };
  if (llvm::Error error = checkRunsOn(options.target, options.device))
    return fail(std::move(error));
  llvm::Expected<WorkerProcess> worker = WorkerProcess::find(options);
  if (!worker)
    return fail(worker.takeError());

  int64_t total = 0;
  bool agreed = true;
  for (RegionOp region : module.getOps<RegionOp>()) {
    if (options.isInterrupted())
      return fail(llvm::createStringError("the check was interrupted"));
    if (region.isScheduled())
      continue;
    FailureOr<int64_t> ran = RegionCheck(region, *worker, options).run(count);
    agreed &= succeeded(ran);
    total += ran.value_or(0);
  }
  if (!agreed)
    return failure();
  return total;
}
