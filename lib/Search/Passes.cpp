#include "Luminal/Search/Passes.h"

#include "Luminal/Search/Search.h"
#include "Luminal/Target/Placement.h"
#include "Luminal/Transforms/Extractor.h"
#include "Luminal/Transforms/Stages.h"

namespace mlir::luminal {
#define GEN_PASS_DEF_EXTRACTPASS
#define GEN_PASS_DEF_PROFILEPASS
#include "Luminal/Search/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;

static void emitRemarks(ModuleOp module, const SearchStatistics &statistics) {
  if (statistics.regionSize)
    emitRemark(module.getLoc())
        << "regions have size " << *statistics.regionSize;
  for (auto [region, entry] :
       llvm::zip(module.getOps<RegionOp>(), statistics.distinctRegions)) {
    InFlightDiagnostic remark = emitRemark(region.getLoc());
    remark << "@" << entry.name << ": " << (entry.cached ? "cached, " : "")
           << entry.candidatesMeasured << " measured";
    if (entry.winner)
      remark << ", candidate " << *entry.winner << " wins";
    if (entry.winnerSeconds > 0)
      remark << llvm::formatv(
                    ", {0:F4} ms against {1:F4} ms for the first pick",
                    1e3 * entry.winnerSeconds, 1e3 * entry.pickSeconds)
                    .str();
  }
}

static LogicalResult scheduleByKnobs(ModuleOp module,
                                     const SearchOptions &options,
                                     ArrayRef<std::string> texts) {
  Choices knobs;
  for (StringRef text : texts)
    if (auto [name, answer] = text.split('=');
        answer.getAsInteger(10, knobs[name.str()]))
      return emitError(module.getLoc())
             << "a knob has the form NAME=NUMBER, unlike '" << text << "'";
  if (options.partitions &&
      failed(partitionFor(module, options.rules, options.target)))
    return failure();
  for (RegionOp region : module.getOps<RegionOp>()) {
    if (region.isScheduled())
      continue;
    saturate(region, options.rules, options.target);
    Extractor extractor(region, options.target, options.rules);
    llvm::Expected<Candidate> candidate =
        extractor.withKnobs(extractor.pick().choices, knobs);
    if (!candidate)
      return emitError(region.getLoc(), toString(candidate.takeError()));
    if (std::isinf(candidate->seconds))
      return emitError(region.getLoc(),
                       "the knobs give a kernel beyond the target's limits");
    adoptSchedule(region, *candidate->region);
  }
  return success();
}

namespace {
template <typename Base>
class SchedulePass : public Base {
public:
  using Base::Base;

protected:
  /// What the options that both passes have say, but for the budget.
  FailureOr<SearchOptions> getCommonOptions() {
    auto fail = [&](const std::string &message) {
      return emitError(this->getOperation().getLoc(), message);
    };
    llvm::Expected<Placement> placement =
        Placement::choose(this->target, this->device, this->threads);
    if (!placement)
      return fail(toString(placement.takeError()));
    llvm::Expected<RuleSet> rules = RuleSet::without(*this->disabledRules);
    if (!rules)
      return fail(toString(rules.takeError()));
    return SearchOptions{.target = std::move(placement->target),
                         .device = placement->device,
                         .rules = std::move(*rules),
                         .seed = this->seed,
                         .cacheDir = this->cacheDir,
                         .cacheOnly = this->cacheOnly,
                         .worker = this->worker,
                         .partitions = this->partitions};
  }
};

struct ExtractPass
    : SchedulePass<mlir::luminal::impl::ExtractPassBase<ExtractPass>> {
  using SchedulePass::SchedulePass;

  void runOnOperation() override {
    FailureOr<SearchOptions> options = getCommonOptions();
    if (failed(options) ||
        failed(knobs.empty()
                   ? LogicalResult(scheduleModule(getOperation(), *options))
                   : scheduleByKnobs(getOperation(), *options, *knobs)))
      signalPassFailure();
  }
};

struct ProfilePass
    : SchedulePass<mlir::luminal::impl::ProfilePassBase<ProfilePass>> {
  using SchedulePass::SchedulePass;

  void runOnOperation() override {
    FailureOr<SearchOptions> options = getCommonOptions();
    if (failed(options))
      return signalPassFailure();
    llvm::Expected<StrategyKind> kind = parseStrategy(strategy);
    if (!kind) {
      emitError(getOperation().getLoc(), toString(kind.takeError()));
      return signalPassFailure();
    }
    options->strategy = *kind;
    options->usesPrior = !noPrior;
    options->budget = budget;
    options->maxCandidates = maxCandidates;
    options->timings = timings;
    options->recordTimings = recordTimings;
    if (checkCandidates > 0 && std::exchange(options->partitions, false) &&
        failed(partitionFor(getOperation(), options->rules, options->target)))
      return signalPassFailure();
    if (checkCandidates > 0 && failed(mlir::luminal::checkCandidates(
                                   getOperation(), checkCandidates, *options)))
      return signalPassFailure();
    FailureOr<SearchStatistics> statistics =
        scheduleModule(getOperation(), *options);
    if (failed(statistics))
      return signalPassFailure();
    if (remarks)
      emitRemarks(getOperation(), *statistics);
  }
};

} // namespace
