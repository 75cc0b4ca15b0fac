// Chooses where a long function is cut into regions.

#include "Clock.h"
#include "Luminal/Transforms/Stages.h"
#include "ModuleSearch.h"
#include "RegionText.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace mlir::luminal;

/// The sizes of regions that are tried against the usual one. A size moves the
/// borders of all layers alike, so repeated layers still share their regions.
constexpr std::array<int64_t, 2> kOtherSizes = {150, 70};
/// Small regions repeat more often, so each gets more of the budget.
constexpr int64_t kSmallSize = 40;
/// The most of the budget that this may take.
constexpr double kShare = 0.25;
/// Partitions are timed one after the other, so only a wide margin counts. The
/// model must expect it too, since measuring every region is slow.
constexpr double kClearWin = 0.95;

namespace {

/// A copy of the program, cut with one size of regions.
struct Partition {
  int64_t size = 0;
  OwningOpRef<ModuleOp> module;
  std::unique_ptr<ModuleSearch> search;

  static FailureOr<Partition> create(ModuleOp source, int64_t size,
                                     SearchSession &session) {
    Partition cut{size, source.clone()};
    if (failed(partitionFor(*cut.module, session.options.rules,
                            session.options.target, size)))
      return failure();
    cut.search = std::make_unique<ModuleSearch>(
        *cut.module, session, "size" + std::to_string(size) + '.');
    return cut;
  }

  int64_t countLaunches(StringRef key) const {
    int64_t count = 0;
    for (const Job &job : search->jobs)
      count += job.key == key ? job.launches : 0;
    return count;
  }

  /// Infinite if a region has no schedule.
  double getModelledSeconds() const {
    double seconds = 0;
    for (const Job &job : search->jobs)
      seconds += job.schedule.region ? job.getWeight() : INFINITY;
    return seconds;
  }

  /// The modelled seconds of one launch of each region.
  double getDistinctSeconds() const {
    double seconds = 0;
    for (const Job &job : search->jobs)
      seconds += job.schedule.weight;
    return seconds;
  }

  /// Whether it is hardly slower than `other`, with clearly less to search.
  bool isEasierThan(const Partition &other) const {
    return getModelledSeconds() < 1.02 * other.getModelledSeconds() &&
           getDistinctSeconds() < 0.85 * other.getDistinctSeconds();
  }

  /// The seconds of the launches that `other` lacks.
  std::optional<double> measureBeyond(const Partition &other,
                                      double end) const {
    double seconds = 0;
    for (Job &job : search->jobs) {
      int64_t more = job.launches - other.countLaunches(job.key);
      if (more <= 0)
        continue;
      std::optional<double> one =
          now() < end ? search->measure(job, end) : std::nullopt;
      if (!one)
        return std::nullopt;
      seconds += *one * static_cast<double>(more);
    }
    return seconds;
  }
};

} // namespace

/// The model ranks the sizes by their picks, and the first must then also be
/// measured as faster than the usual size.
static FailureOr<int64_t> compareSizes(ModuleOp module, const Partition &usual,
                                       SearchSession &session) {
  double begin = now();
  if (failed(usual.search->prepare()))
    return failure();
  // Other borders would waste the search that the regions have had.
  if (llvm::any_of(usual.search->jobs, [](const Job &job) {
        return job.schedule.allowance > 0 || job.schedule.isMeasured();
      }))
    return kUsualRegionSize;
  double start = now();
  double seconds =
      session.hasClock() ? kShare * session.options.budget : INFINITY;
  // Each other size takes about as long to pick, and measuring takes longer.
  if (start - begin > seconds)
    return kUsualRegionSize;
  llvm::scope_exit finish([&] {
    session.progress.clear();
    session.borderSeconds = now() - start;
  });
  session.progress.show("comparing borders between regions");
  FailureOr<Partition> small = Partition::create(module, kSmallSize, session);
  if (failed(small) || failed(small->search->prepare(start + seconds)))
    return failure();
  if (small->isEasierThan(usual))
    return kSmallSize;
  if ((start - begin) * 2 * kOtherSizes.size() > start + seconds - now())
    return kUsualRegionSize;

  std::optional<Partition> rival;
  for (int64_t size : kOtherSizes) {
    FailureOr<Partition> other = Partition::create(module, size, session);
    if (failed(other) || failed(other->search->prepare(start + seconds / 2)))
      return failure();
    if (other->getModelledSeconds() <
        (rival ? rival->getModelledSeconds()
               : kClearWin * usual.getModelledSeconds()))
      rival = std::move(*other);
  }
  std::optional<double> theirs, ours;
  if (rival)
    theirs = rival->measureBeyond(usual, start + seconds);
  if (theirs)
    ours = usual.measureBeyond(*rival, start + seconds);
  if (failed(session.checkInterrupt(module.getLoc())))
    return failure();
  return ours && *theirs < kClearWin * *ours ? rival->size : kUsualRegionSize;
}

static FailureOr<int64_t> chooseSize(ModuleOp module, SearchSession &session) {
  if (!session.options.usesPrior || session.options.memoryLimit ||
      (session.options.cacheDir.empty() && !session.measures()))
    return kUsualRegionSize;
  FailureOr<Partition> usual =
      Partition::create(module, kUsualRegionSize, session);
  if (failed(usual))
    return failure();
  if (llvm::all_of(usual->module->getOps<func::FuncOp>(), [](auto function) {
        return llvm::range_size(function.template getOps<LaunchOp>()) < 2;
      }))
    return kUsualRegionSize;

  std::string regions;
  for (const Job &job : usual->search->jobs)
    regions += job.key + ' ' + std::to_string(job.launches) + '\n';
  std::string key = hashText(regions);
  if (int64_t size = session.cache.loadBorders(key).value_or(0);
      size == kUsualRegionSize || size == kSmallSize ||
      llvm::is_contained(kOtherSizes, size))
    return size;
  if (!session.measures())
    return kUsualRegionSize;
  FailureOr<int64_t> size = compareSizes(module, *usual, session);
  if (succeeded(size))
    session.cache.storeBorders(key, *size);
  return size;
}

LogicalResult mlir::luminal::partitionBySearch(ModuleOp module,
                                               SearchSession &session) {
  FailureOr<int64_t> size = chooseSize(module, session);
  if (failed(size))
    return failure();
  session.statistics.regionSize.emplace(*size);
  return partitionFor(module, session.options.rules, session.options.target,
                      *size);
}
