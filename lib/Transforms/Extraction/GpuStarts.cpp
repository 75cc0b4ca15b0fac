// Workgroups to start from: along one axis, across two, or over the rows and
// the columns of each contraction.

#include "GpuStarts.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

struct Sketch {
  struct Side {
    SmallVector<unsigned, 2> axes;
    int64_t threads = 1, steps = 1;
  };
  /// Along x, y and z. Too short an axis gets fewer threads and steps.
  std::array<Side, 3> sides = {};
  /// The unrolled steps of the reduced axes that are on no threads.
  int64_t depth = 1;
  bool stages = true;
  int64_t matrix = 0;
  /// The steps of each thread along an axis that only fills the workgroup.
  int64_t fillingSteps = 1;
  /// Whether each thread keeps the other axes of the result to itself.
  bool ownsRows = false;
};

class StartFinder {
public:
  StartFinder(const RegionGraph &graph, const Gpu &gpu,
              const ScheduledKernel &plain, unsigned number)
      : graph(graph), gpu(gpu), plain(plain), needs(plain.needs),
        number(number) {}

  SmallVector<Tuner::Setting> find() {
    for (unsigned axis : candidates())
      addAlong(axis);
    if (gpu.fragmentDepth)
      addChunks();
    for (const auto &[first, last] : plain.contractions) {
      addContraction(first, last);
      addContraction(last, first);
    }
    llvm::append_range(settings, findFragmentStarts(graph, needs, number));
    return settings;
  }

private:
  int64_t pointsOf(unsigned axis) const { return needs.pointsOf(graph, axis); }
  bool isReduced(unsigned axis) const {
    return !llvm::is_contained(needs.written, axis) &&
           !needs.serial.depth(axis);
  }
  unsigned longestOf(DigitSet digits, bool prefersGrain) const;
  SmallVector<unsigned> candidates() const;
  int64_t stepsUpTo(int64_t wanted, unsigned axis, int64_t threads) const;
  void fill(Sketch &sketch) const;
  void add(Sketch sketch);
  void addAlong(unsigned axis);
  void addChunks();
  void addContraction(DigitSet down, DigitSet across);

  const RegionGraph &graph;
  const Gpu &gpu;
  const ScheduledKernel &plain;
  const Tiling::Needs &needs;
  unsigned number;
  SmallVector<Tuner::Setting> settings{{}};
};

} // namespace

unsigned StartFinder::longestOf(DigitSet digits, bool prefersGrain) const {
  constexpr int64_t kLongEnough = 16;
  auto rank = [&](unsigned axis) {
    return std::pair(prefersGrain && needs.grains.depth(axis) &&
                         pointsOf(axis) >= kLongEnough,
                     pointsOf(axis));
  };
  SmallVector<unsigned, 8> axes = digits.axes();
  return *llvm::max_element(
      axes, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
}

/// The axes worth putting on x: grains, and then the longest.
SmallVector<unsigned> StartFinder::candidates() const {
  constexpr size_t kMostAxes = 3;
  DigitSet left;
  for (unsigned axis : needs.axes)
    if (!needs.serial.depth(axis) && pointsOf(axis) > 1)
      left |= DigitSet::of(axis);
  SmallVector<unsigned> axes;
  while (!left.empty() && axes.size() < kMostAxes) {
    axes.push_back(longestOf(left, /*prefersGrain=*/true));
    left = left - DigitSet::of(axes.back());
  }
  return axes;
}

int64_t StartFinder::stepsUpTo(int64_t wanted, unsigned axis,
                               int64_t threads) const {
  int64_t best = 1;
  for (int64_t steps : stepsPerThread(pointsOf(axis), threads))
    if (steps <= wanted && best * threads < pointsOf(axis) &&
        llvm::isPowerOf2_64(steps))
      best = steps;
  return best;
}

/// Shrinks each side to its axes, and makes up a small workgroup with further
/// axes of the result.
void StartFinder::fill(Sketch &sketch) const {
  int64_t wanted = std::min(4 * gpu.subgroupSize, gpu.groupThreads),
          threads = 1;
  DigitSet used;
  for (Sketch::Side &side : sketch.sides) {
    for (unsigned axis : llvm::reverse(needs.written))
      if (!sketch.ownsRows && side.axes.empty() && threads < wanted &&
          !used.depth(axis) && pointsOf(axis) > 1)
        side = {{axis}, wanted / threads, sketch.fillingSteps};
    int64_t longest = 1;
    for (unsigned axis : side.axes) {
      used |= DigitSet::of(axis);
      longest = std::max(longest, pointsOf(axis));
    }
    side.threads = std::min(
        {side.threads, powerOfTwoFrom(longest), gpu.groupThreads / threads});
    threads *= side.threads;
  }
}

void StartFinder::add(Sketch sketch) {
  fill(sketch);
  Tuner::Setting setting;
  auto set = [&](Topic topic, unsigned subject, int64_t answer) {
    setting.emplace_back(choiceKey(topic, subject, number), answer);
  };
  for (unsigned axis : needs.axes) {
    auto *side = llvm::find_if(sketch.sides, [&](const Sketch::Side &s) {
      return llvm::is_contained(s.axes, axis);
    });
    bool isOnThreads = side != sketch.sides.end();
    set(Topic::Threads, axis,
        isOnThreads ? side - sketch.sides.begin() + 1 : 0);
    // One workgroup takes all of an axis that would repeat a walk.
    bool isWhole = !plain.running.empty() && !isReduced(axis) &&
                   !needs.everywhere.depth(axis) && !plain.running.depth(axis);
    if (isOnThreads)
      set(Topic::Flat, axis,
          stepsUpTo(isWhole ? 32 : side->steps, axis, side->threads));
    else if (isReduced(axis))
      set(Topic::Flat, axis,
          std::max(stepsUpTo(sketch.depth, axis, 1),
                   sketch.matrix ? gpu.matrices[sketch.matrix - 1].k : 1));
    else if (sketch.ownsRows &&
             llvm::any_of(plain.contractions, [&](const Contraction &sides) {
               return (sides[0] | sides[1]).depth(axis);
             }))
      set(Topic::Flat, axis, stepsUpTo(sketch.depth, axis, 1));
  }
  for (auto [dimension, side] : llvm::enumerate(sketch.sides))
    set(Topic::Group, dimension, side.threads);
  if (!sketch.stages)
    set(Topic::Stage, 0, false);
  if (sketch.matrix)
    set(Topic::Matrix, 0, sketch.matrix);
  if (!llvm::is_contained(settings, setting))
    settings.push_back(setting);
}

void StartFinder::addAlong(unsigned axis) {
  int64_t subgroup = gpu.subgroupSize, vector = needs.vector;
  int64_t points = powerOfTwoFrom(pointsOf(axis));
  Sketch sketch{.depth = vector, .stages = false};
  auto addRow = [&](int64_t threads, int64_t steps) {
    sketch.sides[0] = {{axis}, threads, steps};
    add(sketch);
  };
  addRow(8 * subgroup, 1);
  for (int64_t threads : {subgroup, 8 * subgroup, 32 * subgroup}) {
    // Short rows leave each thread a vector all the same.
    addRow(std::clamp<int64_t>(points / vector, 1, threads), vector);
    addRow(std::clamp<int64_t>(points / vector, 1, threads),
           needs.reduces ? 8 * vector : 2 * vector);
  }
  // Fewer threads with longer shares have less to combine.
  if (gpu.fragmentDepth && needs.reduces)
    addRow(std::clamp<int64_t>(points / vector, 1, 4 * subgroup), 4 * vector);
  if (plain.contracts()) {
    sketch.fillingSteps = vector;
    addRow(subgroup, vector);
  }
  // A transpose, or a reduction down columns.
  for (unsigned other : candidates()) {
    if (other == axis || !(isReduced(other) || needs.grains.depth(other)))
      continue;
    for (int64_t steps : {int64_t{1}, vector})
      add({.sides = {{{{axis}, subgroup / steps, steps},
                      {{other}, 8 * steps, vector}}},
           .stages = !isReduced(other)});
  }
}

/// A chunk that is walked twice stays in the registers of one workgroup, whose
/// lanes read along all the grains.
void StartFinder::addChunks() {
  for (unsigned chunked : needs.axes) {
    SmallVector<unsigned, 2> grains(needs.grains.axes());
    llvm::erase(grains, chunked);
    if (!needs.isWalkedTwice(chunked) || grains.empty())
      continue;
    for (int64_t threads : {8, 16})
      add({.sides = {{{grains, gpu.subgroupSize / 2, needs.vector},
                      {{chunked}, threads, pointsOf(chunked) / threads}}},
           .stages = false});
  }
}

/// Every contraction that has the rows gets its other side along x.
void StartFinder::addContraction(DigitSet down, DigitSet across) {
  if (down.empty() || across.empty())
    return;
  unsigned rows = longestOf(down, /*prefersGrain=*/false);
  SmallVector<unsigned, 2> columns;
  for (const auto &[first, last] : plain.contractions)
    if (DigitSet other = first.depth(rows)  ? last
                         : last.depth(rows) ? first
                                            : DigitSet();
        !other.empty())
      if (unsigned axis = longestOf(other, /*prefersGrain=*/true);
          !llvm::is_contained(columns, axis))
        columns.push_back(axis);

  struct Shape {
    int64_t x, y, columnSteps, rowSteps, depth;
  };
  auto addShape = [&](Shape shape, bool stages, int64_t matrix) {
    add({.sides = {{{columns, shape.x, shape.columnSteps},
                    {{rows}, shape.y, shape.rowSteps}}},
         .depth = shape.depth,
         .stages = stages,
         .matrix = matrix});
  };
  for (Shape shape : std::initializer_list<Shape>{{16, 16, 8, 8, 8},
                                                  {16, 16, 4, 8, 16},
                                                  {16, 16, 4, 4, 16},
                                                  {8, 16, 4, 4, 16},
                                                  {8, 16, 8, 4, 16},
                                                  {8, 8, 4, 4, 16},
                                                  {16, 16, 2, 2, 32},
                                                  {16, 16, 1, 1, 32}})
    addShape(shape, /*stages=*/true, 0);
  for (int64_t steps : {4, 8})
    addShape({gpu.subgroupSize, 4, steps, 8, 4}, /*stages=*/false, 0);
  if (!isReduced(rows))
    for (int64_t steps : {1, 4})
      add({.sides = {{{{rows}, gpu.subgroupSize, steps}}},
           .depth = 8,
           .stages = false,
           .ownsRows = true});
  if (!needs.multipliesHalves)
    return;
  // In subgroups, and in the blocks of each.
  for (auto [i, unit] : llvm::enumerate(gpu.matrices)) {
    auto [x, y, z] = subgroupFor(unit, gpu);
    for (Shape shape : std::initializer_list<Shape>{{2, 4, 4, 2, 2},
                                                    {2, 2, 4, 4, 2},
                                                    {2, 2, 2, 2, 2},
                                                    {1, 4, 4, 1, 4},
                                                    {2, 2, 1, 1, 4}})
      addShape({shape.x * x.lanes, shape.y * y.lanes, shape.columnSteps * x.run,
                shape.rowSteps * y.run, shape.depth * unit.k},
               /*stages=*/true, static_cast<int64_t>(i + 1));
  }
}

SmallVector<Tuner::Setting> luminal::findGpuStarts(const RegionGraph &graph,
                                                   const ScheduledKernel &plain,
                                                   unsigned number) {
  if (!graph.target.gpu)
    return {};
  return StartFinder(graph, *graph.target.gpu, plain, number).find();
}
