// The knobs of a workgroup. With no answers, each thread takes one point of the
// result.

#include "Luminal/Transforms/Rule.h"
#include "Path.h"

using namespace mlir;
using namespace mlir::luminal;

/// The threads of a workgroup where no answer says otherwise.
static constexpr int64_t kUsualThreads = 128;

Options luminal::stepsPerThread(int64_t points, int64_t threads) {
  Options options{1};
  for (int64_t steps : {2, 3, 4, 6, 8, 12, 16, 32, 64})
    if (steps * threads <= powerOfTwoFrom(points))
      options.push_back(steps);
  return options;
}

Options luminal::powersOfTwo(int64_t least, int64_t most, int64_t usual) {
  Options options{least};
  for (int64_t count = 2 * least; count <= most; count *= 2)
    options.insert(count <= usual ? options.begin() : options.end(), count);
  return options;
}

Workgroup luminal::subgroupFor(MatrixShape shape, const Gpu &gpu) {
  /// The results in 16 bytes.
  constexpr int64_t kRun = 4;
  int64_t perThread =
      std::max<int64_t>(1, shape.m * shape.n / gpu.subgroupSize);
  int64_t across =
              std::max(std::min(perThread, kRun), shape.n / gpu.subgroupSize),
          down = perThread / across;
  return {{{shape.n / across, shape.n / across, across},
           {shape.m / down, shape.m / down, down},
           {}}};
}

/// The matrix unit fixes the lanes and the runs along x and y.
void Tiling::askMatrix(const Gpu &gpu, Answers &answers, Workgroup &least) {
  Options options{0};
  for (auto [i, shape] : llvm::enumerate(gpu.matrices))
    if (shape.m * shape.n >= gpu.subgroupSize)
      options.push_back(static_cast<int64_t>(i + 1));
  if (int64_t answer = answers.ask(Topic::Matrix, 0, options)) {
    matrix = gpu.matrices[answer - 1];
    least = subgroupFor(gpu.matrices[answer - 1], gpu);
  }
}

/// By default the innermost axes of the result go on x, y and z, until they
/// fill a workgroup.
void Tiling::askDimensions(const RegionGraph &graph, Answers &answers,
                           const Needs &needs) {
  SmallVector<unsigned, 3> usual;
  int64_t threads = 1;
  for (unsigned number : llvm::reverse(needs.written)) {
    if (usual.size() < 3 && threads < kUsualThreads &&
        graph.axes[number].extent > 1) {
      usual.push_back(number);
      threads *=
          std::min(kUsualThreads, powerOfTwoFrom(graph.axes[number].extent));
    }
  }
  for (unsigned number : needs.axes) {
    if (needs.serial.depth(number) || needs.pointsOf(graph, number) < 2)
      continue;
    auto *found = llvm::find(usual, number);
    Options options{found == usual.end() ? 0 : found - usual.begin() + 1};
    for (int64_t other : {0, 1, 2, 3})
      if (other != options.front())
        options.push_back(other);
    if (int64_t answer = answers.ask(Topic::Threads, number, options))
      knobs[slots[number]].last = threadsAlong(answer - 1);
  }
}

void Tiling::askWorkgroup(const RegionGraph &graph, Answers &answers,
                          const Needs &needs) {
  if (!graph.target.gpu)
    return;
  const Gpu &gpu = *graph.target.gpu;
  auto permits = [&](const RuleInfo &rule) {
    return graph.rules.has(rule.name);
  };
  Workgroup &group = workgroup.emplace();
  for (Knobs &own : knobs)
    own.last = Mapping::Unrolled;
  if (askFragments(graph, gpu, answers, needs))
    return;
  if (permits(permit::kThreads)) {
    if (needs.multipliesHalves && permits(permit::kMatrix))
      askMatrix(gpu, answers, group);
    askDimensions(graph, answers, needs);
  }

  int64_t threads = 1, lanes = 1;
  for (auto [dimension, along] : llvm::enumerate(group)) {
    int64_t longest = 1;
    for (unsigned number : needs.axes)
      if (knobs[slots[number]].last == threadsAlong(dimension))
        longest = std::max(longest, needs.pointsOf(graph, number));
    int64_t most = std::min(
        {powerOfTwoFrom(longest), gpu.groupThreads / threads, int64_t{1024}});
    along.threads =
        answers.ask(Topic::Group, dimension,
                    powersOfTwo(along.threads, most, kUsualThreads / threads));
    threads *= along.threads;
    if (!matrix) {
      most = std::min(along.threads, gpu.subgroupSize / lanes);
      along.lanes =
          dimension ? most
                    : answers.ask(Topic::Lanes, 0, powersOfTwo(1, most, most));
    }
    lanes *= along.lanes;
  }

  std::array<int64_t, 3> mostSteps = {1, 1, 1};
  for (unsigned number : needs.axes) {
    Knobs &own = knobs[slots[number]];
    int64_t chunk = needs.chunks.lookup(number);
    TileDigit last{{}, own.last};
    ThreadDimension along =
        last.isOnThreads() ? group[last.dimension()] : ThreadDimension();
    if (needs.joined.depth(number)) {
      own.level = along.threads > 1 ? 0 : own.level;
      own.last = along.threads > 1 ? own.last : Mapping::Unrolled;
      own.axis.sizes.back() = 1;
      continue;
    }
    if (along.threads == 1 || chunk % (along.threads * along.run)) {
      along = {};
      last.mapping = own.last = Mapping::Unrolled;
    }
    Options options{along.run};
    int64_t points =
        std::max(needs.pointsOf(graph, number), matrix ? matrix->k : 1);
    if (permits(permit::kUnroll) && (chunk || !needs.serial.depth(number)))
      for (int64_t steps : stepsPerThread(points, along.threads))
        if (steps > along.run && steps % along.run == 0 &&
            chunk % (steps * along.threads) == 0)
          options.push_back(steps);
    int64_t steps = answers.ask(Topic::Flat, number, options);
    own.axis.sizes.back() = steps * along.threads;
    if (last.isOnThreads())
      mostSteps[last.dimension()] =
          std::max(mostSteps[last.dimension()], steps);
  }
  for (auto [dimension, along] : llvm::enumerate(group))
    if (!matrix)
      along.run = answers.ask(
          Topic::Run, dimension,
          powersOfTwo(1,
                      std::min(mostSteps[dimension], graph.target.vectorBytes),
                      needs.vector));
}

/// Serial loops, then unrolled ones, then z, y and x.
static void sortByMapping(Tile &tile) {
  auto rank = [](TileDigit loop) {
    return loop.isOnThreads() ? 4 - loop.dimension() : loop.isFlat();
  };
  llvm::stable_sort(
      tile, [&](TileDigit a, TileDigit b) { return rank(a) < rank(b); });
}

void Tiling::mapToThreads(Tile &tile, ArrayRef<TileDigit> inner) const {
  SmallVector<Mapping, 8> taken;
  for (TileDigit loop : inner)
    taken.push_back(loop.mapping);
  for (TileDigit &loop : llvm::reverse(tile)) {
    auto [number, level] = loop.digit;
    const Knobs &own = knobs[slots[number]];
    loop.mapping = level == own.level ? own.last : Mapping::Serial;
    if (loop.isOnThreads() && llvm::is_contained(taken, loop.mapping))
      loop.mapping = Mapping::Serial;
    taken.push_back(loop.mapping);
  }
  sortByMapping(tile);
}

Tile Tiling::arrange(ArrayRef<TileDigit> use) const {
  if (!workgroup)
    return order(digitsIn(use));
  Tile tile(use);
  for (TileDigit &loop : tile)
    if (loop.mapping == Mapping::Cores)
      loop.mapping = Mapping::Serial;
  sort(tile);
  sortByMapping(tile);
  return tile;
}
