// The knobs of a workgroup whose sums of products lie in fragments. The unit
// fixes the lanes and the runs, so only subgroups and sizes are left to choose.

#include "Luminal/Transforms/Rule.h"
#include "Tiling.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;

static constexpr int64_t kRows = kFragmentSide, kColumns = 8,
                         kDepth = kFragmentSide;
/// The subgroups that multiply together, and the most columns they take.
static constexpr int64_t kTogether = 4, kMostColumns = 256;

/// Multiples of `unit` up to `most`: round numbers, and those that cut the axis
/// evenly. The default is the whole of an axis of up to `whole` points.
static Options tileSizes(int64_t points, int64_t chunk, int64_t unit,
                         int64_t whole, int64_t most) {
  constexpr int64_t kUsual = 64;
  std::set<int64_t> sizes{8,   16,  32,  48,  64,  80,  96,
                          128, 160, 192, 256, 512, unit};
  for (int64_t longest : {64, 128, 256})
    for (int64_t multiple : {unit, std::lcm(unit, kDepth)})
      sizes.insert(llvm::alignTo(
          llvm::divideCeil(points, llvm::divideCeil(points, longest)),
          multiple));
  Options options;
  for (int64_t size : sizes)
    if (size % unit == 0 && chunk % size == 0 &&
        (size == unit || size <= std::min(most, powerOfTwoFrom(points))))
      options.push_back(size);
  auto *usual = llvm::lower_bound(options, points <= whole ? points : kUsual);
  usual = std::min(usual, options.end() - 1);
  std::rotate(options.begin(), usual, usual + 1);
  return options;
}

/// As many buffers as fit shared memory, up to what hides a copy's latency.
int64_t Tiling::countStages(const Gpu &gpu, const Needs &needs,
                            bool inGroups) const {
  /// For barriers and for padding.
  constexpr double kSpare = 0.03;
  DigitSet walked;
  for (const Product &product : needs.products)
    if (axis(product.depth).sizes.back() < axis(product.depth).extent)
      walked |= DigitSet::of(product.depth);
  auto left = static_cast<double>(gpu.groupSharedBytes) * (1 - kSpare);
  double each = 1;
  for (const Product &product : needs.products) {
    for (auto [side, isComputed] : llvm::zip(product.sides, product.computed)) {
      int64_t bytes = product.bytes * axis(product.depth).sizes.back();
      for (unsigned number : side.axes())
        bytes *= knobs[slots[number]].last == Mapping::Unrolled
                     ? 1
                     : axis(number).sizes.back();
      if (isComputed)
        continue;
      if (((side | DigitSet::of(product.depth)) & walked).empty())
        left -= static_cast<double>(bytes);
      else
        each += static_cast<double>(bytes);
    }
  }
  return std::clamp<int64_t>(static_cast<int64_t>(left / each), 1,
                             inGroups ? 4 : 3);
}

bool Tiling::askFragments(const RegionGraph &graph, const Gpu &gpu,
                          Answers &answers, const Needs &needs) {
  auto permits = [&](const RuleInfo &rule) {
    return graph.rules.has(rule.name);
  };
  if (!needs.roles || !permits(permit::kMatrix) || !permits(permit::kThreads) ||
      !permits(permit::kUnroll))
    return false;
  const Roles &roles = *needs.roles;
  // Each subgroup takes whole fragments, and a chunk whole tiles.
  auto mostSubgroups = [&](ArrayRef<unsigned> axes, int64_t unit,
                           int64_t least) {
    int64_t most = least;
    for (unsigned number : axes)
      most =
          std::max(most, powerOfTwoFrom(needs.pointsOf(graph, number)) / unit);
    for (unsigned number : axes)
      most = std::min(most, needs.chunks.lookup_or(number, INT32_MAX) / unit);
    return most;
  };
  SmallVector<unsigned, 2> rows{roles.common}, columns = roles.others;

  Options units{kNoFragments, kFragments};
  if (gpu.groupMatrixProductsPerCycle > 0 && permits(permit::kGroupMatrix) &&
      permits(permit::kSwizzle) &&
      std::min(mostSubgroups(rows, kRows, kTogether),
               mostSubgroups(columns, kRows, kTogether)) >= kTogether &&
      llvm::all_of(needs.products,
                   [](const Product &product) { return product.bytes == 2; }))
    units.push_back(kGroupFragments);
  int64_t unit = answers.ask(Topic::Fragments, 0, units);
  if (unit == kNoFragments)
    return false;
  bool inGroups = unit == kGroupFragments;
  // Only the first pair's chunk is known to hold a group's rows.
  if (Options pairs = roles.pairs; !pairs.empty()) {
    llvm::erase_if(pairs, [&](int64_t axis) {
      return axis != columns.front() && needs.chunks.contains(axis);
    });
    columns.front() = answers.ask(Topic::Pair, 0, pairs);
  }
  if (answers.askWhether(Topic::Transpose, 0, false))
    std::swap(rows, columns);

  int64_t least = inGroups ? kTogether : 1,
          most = gpu.groupThreads / gpu.subgroupSize / 2;
  int64_t down = answers.ask(
      Topic::Down, 0,
      powersOfTwo(least, std::min(most, mostSubgroups(rows, kRows, least)),
                  kTogether));
  most =
      inGroups ? 1 : std::min(most / down, mostSubgroups(columns, kColumns, 1));
  int64_t across = answers.ask(Topic::Across, 0, powersOfTwo(1, most, 1));
  workgroup = {{{4 * across, 4, 2, 1024}, {8 * down, 8, 1, 2}, {}}};

  DigitSet sized;
  auto askSizes = [&](Topic topic, ArrayRef<unsigned> axes, Mapping mapping,
                      int64_t step, int64_t longest) {
    size_t subject = 0;
    for (unsigned number : axes) {
      if (sized.depth(number))
        continue;
      sized |= DigitSet::of(number);
      int64_t chunk = needs.chunks.lookup(number);
      Knobs &own = knobs[slots[number]];
      own.last = mapping;
      own.axis.sizes.back() = answers.ask(
          topic, subject++,
          tileSizes(needs.pointsOf(graph, number), chunk,
                    llvm::is_contained(roles.depths, number)
                        ? std::lcm(step, kDepth)
                        : step,
                    chunk || needs.repeatsWork(number) ? kMostColumns : 128,
                    longest));
    }
  };
  for (unsigned number : needs.axes)
    knobs[slots[number]].axis.sizes.back() = 1;
  askSizes(Topic::Rows, rows, Mapping::ThreadsY, kRows * down, 512);
  askSizes(Topic::Columns, columns, Mapping::ThreadsX, kColumns * across,
           inGroups ? kMostColumns : 512);
  askSizes(Topic::Depth, roles.depths, Mapping::Unrolled, kDepth, 256);
  fragments = {inGroups, across, countStages(gpu, needs, inGroups)};
  return true;
}
