// Chooses which values wait in memory for a distant use, as the activations of
// a backward pass do, and which are computed again.

#include "Luminal/Target/ArenaBytes.h"
#include "Luminal/Transforms/CostModel.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/Stages.h"
#include "ModuleSearch.h"
#include "RegionText.h"

using namespace mlir;
using namespace mlir::luminal;

/// In operations for each element: nothing, pointwise ops, the scores of
/// attention, a wide product, and whole layers.
constexpr std::array<int64_t, 5> kEfforts = {0, 32, 320, 4096, 65536};

namespace {

struct Variant {
  int64_t effort = 0;
  double seconds = 0;
  int64_t bytes = 0;
};

} // namespace

static std::string printModule(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().elideLargeElementsAttrs());
  return text;
}

static FailureOr<int64_t> mostArenaBytes(ModuleOp module,
                                         const Target &target) {
  int64_t most = 0;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    FailureOr<int64_t> bytes = countArenaBytes(function, target);
    if (failed(bytes))
      return failure();
    most = std::max(most, *bytes);
  }
  return most;
}

static double argumentBytes(ModuleOp module) {
  double bytes = 0;
  for (auto function : module.getOps<func::FuncOp>())
    for (Type type : function.getArgumentTypes())
      if (std::optional<::luminal::runtime::TensorType> known =
              tryRuntimeType(type))
        bytes += static_cast<double>(known->bytes());
  return bytes;
}

static LogicalResult refuse(ModuleOp module, int64_t limit, int64_t least) {
  return emitError(module.getLoc())
         << "no program fits the memory limit of " << limit
         << " bytes: the smallest that was found needs " << least;
}

/// Schedules `module` by the cost model's picks, or the cache's winners.
static FailureOr<Variant> evaluate(ModuleOp module, int64_t effort,
                                   SearchSession &session) {
  const SearchOptions &options = session.options;
  if (failed(partitionFor(module, options.rules, options.target)))
    return failure();
  ModuleSearch search(module, session);
  if (failed(search.prepare()))
    return failure();
  Variant variant{effort};
  for (Job &job : search.jobs) {
    variant.seconds += job.getWeight();
    adoptSchedule(job.region, *job.schedule.region);
  }
  FailureOr<int64_t> bytes = mostArenaBytes(module, options.target);
  if (failed(bytes))
    return failure();
  variant.bytes = *bytes;
  return variant;
}

static FailureOr<int64_t> compareEfforts(ModuleOp module,
                                         SearchSession &session) {
  int64_t limit = session.options.memoryLimit, least = INT64_MAX;
  double given = argumentBytes(module);
  auto score = [&](const Variant &variant) {
    auto bytes = static_cast<double>(variant.bytes);
    return variant.seconds * (limit ? 1 : memoryHandicap(bytes, given));
  };
  std::optional<Variant> best;
  std::string before;
  for (int64_t effort : kEfforts) {
    // Beyond a product, recomputing is slower and pays only to meet a limit.
    if (best && effort > kEfforts[2])
      break;
    OwningOpRef<ModuleOp> copy = module.clone();
    FailureOr<bool> changed = effort ? recompute(*copy, effort) : true;
    if (failed(changed))
      return failure();
    std::string text = printModule(*copy);
    if (!*changed || text == std::exchange(before, text))
      continue;
    FailureOr<Variant> variant = evaluate(*copy, effort, session);
    if (failed(variant))
      return failure();
    least = std::min(least, variant->bytes);
    if ((!limit || variant->bytes <= limit) &&
        (!best || score(*variant) < score(*best)))
      best = variant;
  }
  if (!best)
    return refuse(module, limit, least);
  return best->effort;
}

LogicalResult mlir::luminal::chooseWhatIsKept(ModuleOp module,
                                              SearchSession &session) {
  const SearchOptions &options = session.options;
  bool isAsked = llvm::any_of(module.getOps<func::FuncOp>(), [](auto function) {
    return function->hasAttr(kRecomputesAttr);
  });
  if ((!isAsked && !options.memoryLimit) ||
      !options.rules.has(permit::kRecompute.name))
    return success();
  std::string key = scheduleKey(printModule(module) + "memory limit " +
                                    std::to_string(options.memoryLimit),
                                options);
  FailureOr<int64_t> effort = session.cache.loadBorders(key).value_or(-1);
  if (!llvm::is_contained(kEfforts, *effort)) {
    session.progress.show("choosing what to keep and what to compute again");
    effort = compareEfforts(module, session);
    session.progress.clear();
    if (failed(effort))
      return failure();
    session.cache.storeBorders(key, *effort);
  }
  session.statistics.recomputeEffort.emplace(*effort);
  return success(*effort == 0 || succeeded(recompute(module, *effort)));
}

LogicalResult mlir::luminal::searchWithinLimit(ModuleOp module,
                                               SearchSession &session) {
  const SearchOptions &options = session.options;
  OwningOpRef<ModuleOp> picked = module.clone();
  if (failed(ModuleSearch(module, session).run()))
    return failure();
  FailureOr<int64_t> bytes = mostArenaBytes(module, options.target);
  if (failed(bytes) || *bytes <= options.memoryLimit)
    return bytes;

  // A winner may store more than its pick did. Such regions give way, in turn.
  SearchOptions plain = options;
  plain.cacheDir.clear();
  plain.cacheOnly = false;
  SearchSession uncached(plain, module.getContext());
  ModuleSearch picks(*picked, uncached);
  if (failed(picks.prepare()))
    return failure();
  SymbolTable symbols(module);
  int64_t least = *bytes;
  for (bool onlyIfItHelps : {true, false}) {
    for (Job &job : picks.jobs) {
      auto region = symbols.lookup<RegionOp>(job.region.getSymName());
      OwningOpRef<RegionOp> winner = region.clone();
      adoptSchedule(region, *job.schedule.region);
      if (bytes = mostArenaBytes(module, options.target);
          failed(bytes) || *bytes <= options.memoryLimit)
        return bytes;
      if (onlyIfItHelps && *bytes >= least)
        adoptSchedule(region, *winner);
      least = std::min(least, *bytes);
    }
  }
  return refuse(module, options.memoryLimit, least);
}
