// Coalescing, bank conflicts, and what passes a core's cache.

#include "GpuCost.h"

using namespace mlir;
using namespace mlir::luminal;

static constexpr int64_t kWordBytes = 4;

template <typename Variables>
static int64_t evaluate(const Index &index, const Variables &valueOf) {
  int64_t sum = index.constant();
  for (const Index::Part &part : index.parts()) {
    int64_t atom =
        part.inner ? evaluate(*part.inner, valueOf) : valueOf(part.value);
    if (part.kind == Index::Kind::Quotient)
      atom = llvm::divideFloorSigned(atom, part.value);
    else if (part.kind == Index::Kind::Remainder)
      atom = llvm::mod(atom, part.value);
    sum += atom * part.scale;
  }
  return sum;
}

static int64_t evaluate(const Index &index, const int64_t *steps,
                        int64_t symbol) {
  return evaluate(index, [&](int64_t number) {
    return number < Index::kFirstSymbol ? steps[number] : symbol;
  });
}

/// A symbol's value is not known, so it is taken to jump about.
static constexpr int64_t kJump = 1031;

static bool symbolsVaryAlong(const Statement &statement, const Loop &loop) {
  return statement.kind == Statement::Kind::Load &&
         llvm::any_of(statement.operands, [&](const Statement *symbol) {
           return symbol->variesAlong(loop);
         });
}

AccessModel::AccessModel(const LoopNest &nest, const Threads &threads,
                         const Target &target, const Gpu &gpu)
    : nest(nest), threads(threads), target(target), gpu(gpu),
      steps(nest.loops.size() * threads.subgroupSize) {
  for (const Loop &loop : nest.loops) {
    if (!loop.digit.isOnThreads() && !loop.is(Mapping::Dealt))
      continue;
    Index step = threads.stepOf(loop, 0);
    for (int64_t lane = 0; lane < threads.subgroupSize; ++lane)
      steps[lane * nest.loops.size() + loop.number] =
          evaluate(step, [&](int64_t number) {
            return number == Threads::kLane ? lane : 0;
          });
  }
}

/// How many distinct units of `size` bytes the ascending `starts` lie in.
static double countUnits(ArrayRef<int64_t> starts, int64_t size) {
  double count = 1;
  for (auto [before, start] : llvm::zip(starts, starts.drop_front()))
    count += llvm::divideFloorSigned(before, size) !=
             llvm::divideFloorSigned(start, size);
  return count;
}

/// `starts` ascend, and each access is `bytes` long.
static double countTurns(ArrayRef<int64_t> starts, int64_t bytes,
                         int64_t banks) {
  SmallVector<int, 64> words(banks);
  int64_t next = INT64_MIN;
  for (int64_t start : starts)
    for (int64_t word = std::max(next, start / kWordBytes);
         word * kWordBytes < start + bytes; next = ++word)
      ++words[llvm::mod(word, banks)];
  return *llvm::max_element(words);
}

SmallVector<int64_t, 64>
AccessModel::startsOf(const Statement &statement) const {
  int64_t bytes = statement.bytes() * statement.width;
  SmallVector<int64_t, 64> starts;
  for (int64_t lane = 0; lane < threads.subgroupSize; ++lane) {
    const int64_t *own = &steps[lane * nest.loops.size()];
    int64_t symbol = 0;
    for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent)
      symbol +=
          symbolsVaryAlong(statement, *loop) ? own[loop->number] * kJump : 0;
    starts.push_back(
        llvm::divideFloorSigned(evaluate(statement.address, own, symbol),
                                statement.width) *
        bytes);
  }
  return starts;
}

double AccessModel::cacheTurns(const Statement &statement) const {
  SmallVector<int64_t, 64> starts = startsOf(statement);
  int64_t bytes = std::max(kWordBytes, statement.bytes() * statement.width);
  size_t together = std::max<int64_t>(1, gpu.banks * kWordBytes / bytes);
  double turns = 0;
  for (size_t first = 0; first < starts.size(); first += together) {
    auto some = MutableArrayRef(starts).drop_front(first).take_front(together);
    llvm::sort(some);
    turns += countUnits(some, target.lineBytes);
  }
  return turns;
}

LaneAccess AccessModel::lanesOf(const Statement &statement) const {
  int64_t bytes = statement.bytes() * statement.width;
  SmallVector<int64_t, 64> starts = startsOf(statement);
  llvm::sort(starts);
  starts.erase(llvm::unique(starts), starts.end());
  LaneAccess access{starts.size() == 1,
                    static_cast<double>(std::ssize(starts) * bytes)};
  if (statement.buffer) {
    access.turns = countTurns(starts, bytes, gpu.banks);
  } else {
    access.lines = countUnits(starts, target.lineBytes);
    access.sectors = countUnits(starts, gpu.sectorBytes);
  }
  return access;
}

double AccessModel::matrixTurns(const Statement &read, int64_t rows,
                                int64_t columns) const {
  /// The unit reads so many rows at once, 16 bytes of each.
  constexpr int64_t kRows = 8, kRowBytes = 16;
  const Buffer &tile = *read.buffer;
  int64_t pitch = tile.stride(tile.shape.size() - 2) * read.bytes();
  SmallVector<int64_t, kRows> starts;
  for (int64_t row = 0; row < kRows; ++row)
    starts.push_back(row * pitch);
  return countTurns(starts, kRowBytes, gpu.banks) *
         static_cast<double>(rows * columns * read.bytes()) /
         (kRows * kRowBytes);
}

namespace {

/// So many accesses, each so many bytes after the last.
struct Stride {
  double bytes, count;
};

} // namespace

/// The bytes of all the sectors that nested strides touch.
static double footprint(MutableArrayRef<Stride> strides, double element,
                        double sector) {
  llvm::sort(strides, [](Stride a, Stride b) { return a.bytes < b.bytes; });
  double row = element, rows = 1;
  for (auto [bytes, count] : strides) {
    if (bytes <= std::max(row, sector))
      row += bytes * (count - 1);
    else
      rows *= count;
  }
  return rows * std::ceil(row / sector) * sector;
}

double AccessModel::traffic(const Statement &statement,
                            const NestCounts &counts, double room) const {
  auto element = static_cast<double>(statement.bytes());
  SmallVector<int64_t, 32> at(nest.loops.size());
  int64_t origin = evaluate(statement.address, at.data(), 0);
  SmallVector<Stride, 8> strides;
  double bytes =
             footprint(strides, element, static_cast<double>(gpu.sectorBytes)),
         repeats = 1;
  bool isCached = true;
  for (const Loop *loop = statement.home;
       loop->parent && !loop->is(Mapping::Cores); loop = loop->parent) {
    double count = counts[loop->number].points;
    isCached &= loop->isFlat() || bytes <= room;
    if (!isCached) {
      repeats *= count;
      continue;
    }
    at[loop->number] = loop->steps - 1;
    int64_t symbol =
        symbolsVaryAlong(statement, *loop) ? (loop->steps - 1) * kJump : 0;
    auto distance = static_cast<double>(
        std::abs(evaluate(statement.address, at.data(), symbol) - origin));
    at[loop->number] = 0;
    strides.push_back(
        {distance * element / static_cast<double>(loop->steps - 1), count});
    bytes = footprint(strides, element, static_cast<double>(gpu.sectorBytes));
  }
  return bytes * repeats;
}
