// Memory time. A cache keeps what a loop reuses if one step of that loop fits
// in it. So for each access, the outermost such loop fetches its lines once
// each time that it starts.

#include "../Subscripts.h"
#include "NestCounts.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

/// The lines that an access touches: `runs` stretches of `runBytes` each.
struct Footprint {
  double runs = 1, runBytes = 0;
  /// Runs that lie a multiple of a large power of two apart share cache sets,
  /// so they take up this many times their size.
  double crowding = 1;

  double bytes() const { return runs * runBytes; }
};

struct Access {
  /// Equal for accesses to one tensor or one buffer.
  const void *memory;
  bool isScratch, isWrite;
  /// From the root to its home.
  SmallVector<const Loop *, 12> path;
  /// Entry n covers the loops of `path` from position n on; the last, none.
  SmallVector<Footprint, 13> footprints;
  /// From this position of `path` on, lines are used up as they are touched.
  size_t atOnce;
};

/// What comes into one cache.
struct Traffic {
  double bytes = 0, readRuns = 0, writtenRuns = 0;
};

} // namespace

/// The typical distance between two steps of `loop`, in elements.
static double strideOf(const Index &index, const Loop &loop,
                       const Statement &statement) {
  double stride = 0;
  for (const Index::Part &part : index.parts()) {
    auto scale = static_cast<double>(part.scale);
    if (part.inner) {
      double inner = strideOf(*part.inner, loop, statement);
      auto divisor = static_cast<double>(part.value);
      stride += scale * (part.kind == Index::Kind::Quotient
                             ? inner / divisor
                             : std::fmod(inner, divisor));
    } else if (part.value < Index::kFirstSymbol) {
      stride += part.value == loop.number ? scale : 0;
    } else if (statement.operands[part.value - Index::kFirstSymbol]
                   ->variesAlong(loop)) {
      constexpr double kScattered = 61;
      stride += scale * kScattered;
    }
  }
  return stride;
}

/// `walks` are strides in bytes with their step counts, by ascending stride.
static Footprint footprintOf(ArrayRef<std::pair<double, double>> walks,
                             double elementSize, double memorySize,
                             double line) {
  constexpr int64_t kSetSpan = 4096;
  constexpr double kWays = 7;
  Footprint print{1, elementSize};
  double reach = elementSize, spacing = 0;
  int64_t alignment = kSetSpan;
  for (auto [stride, steps] : walks) {
    double further = reach + stride * (steps - 1);
    if (print.runs == 1 && stride < reach + line) {
      print.runBytes = further;
    } else {
      int64_t period = std::gcd(kSetSpan, static_cast<int64_t>(stride));
      if (steps > kWays)
        spacing = std::max(spacing, static_cast<double>(period) / print.runs);
      print.runs *= std::min(steps, stride < reach ? further / reach : steps);
      alignment = std::min(alignment, period);
    }
    reach = further;
  }
  // A run that is not aligned to a line reaches into one more.
  if (static_cast<double>(alignment) < line)
    print.runBytes += line / 2;
  print.runBytes =
      std::ceil(std::min(print.runBytes, memorySize) / line) * line;
  print.runs =
      std::clamp(memorySize / print.runBytes, 1.0, std::max(1.0, print.runs));
  print.crowding = std::max(1.0, spacing / print.runBytes);
  return print;
}

static std::optional<Access> describe(const Statement &statement,
                                      const NestCounts &counts, double line) {
  Access access{};
  Type element;
  int64_t size = 0;
  if (statement.buffer) {
    if (statement.buffer->memory == Memory::Register)
      return std::nullopt;
    access.memory = statement.buffer;
    access.isScratch = true;
    element = statement.buffer->element;
    size = statement.buffer->size();
  } else if (statement.kind == Kind::Load || statement.kind == Kind::Store) {
    access.isWrite = statement.kind == Kind::Store;
    Value tensor = access.isWrite ? statement.op->getResult(0)
                                  : statement.op->getOperand(0);
    access.memory = tensor.getAsOpaquePointer();
    element = elementType(tensor);
    size = cast<ShapedType>(tensor.getType()).getNumElements();
  } else {
    return std::nullopt;
  }

  for (const Loop *loop = statement.home; loop; loop = loop->parent)
    access.path.push_back(loop);
  auto bytes = static_cast<double>(elementBytes(element));
  SmallVector<std::pair<double, double>, 12> walks;
  auto measure = [&] {
    return footprintOf(walks, bytes, bytes * static_cast<double>(size), line);
  };
  access.footprints.push_back(measure());
  for (const Loop *loop : access.path) {
    double stride = std::abs(strideOf(statement.address, *loop, statement));
    if (stride == 0) {
      access.footprints.push_back(Footprint(access.footprints.back()));
      continue;
    }
    // A core sees only its share of a loop that is dealt out.
    const LoopCounts &count = counts[loop->number];
    std::pair walk(stride * bytes,
                   loop->is(Mapping::Cores)
                       ? count.total / counts[loop->parent->number].total
                       : count.points);
    walks.insert(llvm::upper_bound(walks, walk), walk);
    access.footprints.push_back(measure());
  }
  std::ranges::reverse(access.path);
  std::ranges::reverse(access.footprints);
  access.atOnce = llvm::find(access.path, statement.transposedAlong()) -
                  access.path.begin();
  return access;
}

/// For each loop, the cache space that one of its steps needs.
static SmallVector<double> workingSets(ArrayRef<Access> accesses,
                                       size_t loops) {
  SmallVector<double> sets(loops);
  llvm::SmallDenseMap<std::pair<const void *, unsigned>, double, 64> largest;
  for (const Access &access : accesses) {
    for (auto [i, loop] : llvm::enumerate(access.path)) {
      const Footprint &print = access.footprints[i + 1];
      double &known = largest[{access.memory, loop->number}];
      double growth = std::max(0.0, print.bytes() * print.crowding - known);
      known += growth;
      sets[loop->number] += growth;
    }
  }
  return sets;
}

/// How long the runs of the loop at position `at` look to a prefetcher. It
/// follows only a few at once, so where a loop extends more, each piece starts
/// anew.
static double foreseenBytes(const Access &access, size_t at) {
  constexpr double kStreams = 16;
  double bytes = access.footprints[at].runBytes;
  for (const Footprint &step : ArrayRef(access.footprints).drop_front(at))
    if (step.runs > kStreams)
      bytes = std::min(bytes, step.runBytes);
  return bytes;
}

static Traffic traffic(ArrayRef<Access> accesses, ArrayRef<double> sets,
                       const NestCounts &counts, double capacity) {
  constexpr double kUsable = 0.75;
  llvm::SmallDenseMap<std::pair<const void *, unsigned>, double, 16> largest;
  Traffic total;
  for (const Access &access : accesses) {
    size_t at = 0;
    while (at < access.atOnce &&
           sets[access.path[at]->number] > kUsable * capacity)
      ++at;
    if (at == 0 && access.isScratch)
      continue;
    const Footprint &print = access.footprints[at];
    double starts = at ? counts[access.path[at - 1]->number].total : 1;
    // A written line is fetched and later written back.
    double own = starts * print.bytes() * (access.isWrite ? 1.5 : 1);
    double &known =
        largest[{access.memory,
                 access.path[std::min(at, access.path.size() - 1)]->number}];
    if (own <= known)
      continue;
    total.bytes += own - known;
    (access.isWrite ? total.writtenRuns : total.readRuns) +=
        starts * print.bytes() / foreseenBytes(access, at) * (1 - known / own);
    known = own;
  }
  return total;
}

MemoryCycles luminal::memoryCycles(const LoopNest &nest,
                                   const NestCounts &counts,
                                   const Target &target, double programBytes) {
  SmallVector<Access, 8> accesses;
  for (const Statement &statement : nest.statements)
    if (auto access =
            describe(statement, counts, static_cast<double>(target.lineBytes)))
      accesses.push_back(std::move(*access));
  SmallVector<double> sets = workingSets(accesses, nest.loops.size());

  /// The wait at the start of a run, in multiples of the time that a line
  /// takes.
  constexpr double kNearStart = 1, kFarStart = 2.5;
  MemoryCycles cycles;
  for (auto [level, cache] : llvm::enumerate(target.caches)) {
    auto capacity = static_cast<double>(cache.bytes) /
                    static_cast<double>(cache.shared ? target.cores : 1);
    bool isLast = level + 1 == target.caches.size();
    // Data that fits well is still there from the kernel or the run before.
    double around =
        isLast ? programBytes / static_cast<double>(target.cores) : 0;
    double missed =
        level == 0
            ? 1
            : std::clamp(1.5 * std::max(sets[0], around) / capacity - 0.5, 0.0,
                         1.0);
    if (missed == 0)
      continue;
    Traffic fetched = traffic(accesses, sets, counts, capacity);
    double rate = (isLast ? target.memoryBytesPerCycle
                          : target.caches[level + 1].bytesPerCycle) /
                  missed;
    double start = static_cast<double>(target.lineBytes) / rate *
                   (level ? kFarStart : kNearStart);
    // No instruction waits for a store.
    cycles.streaming += fetched.bytes / rate + fetched.writtenRuns * start;
    cycles.waiting += fetched.readRuns * start;
  }
  return cycles;
}
