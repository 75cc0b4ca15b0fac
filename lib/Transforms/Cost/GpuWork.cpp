// Counts what a workgroup does on a GPU with fragments.

#include "GpuCost.h"
#include "GpuThread.h"
#include "Luminal/LoopNest/Fragments.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

class WorkCounter {
public:
  WorkCounter(const LoopNest &nest, const Threads &threads,
              const NestCounts &counts, const Target &target, const Gpu &gpu)
      : nest(nest), threads(threads), counts(counts), target(target), gpu(gpu),
        access(nest, threads, target, gpu), repeats(findRepeats(nest)),
        blocks(nest.loops.size()),
        turnBytes(static_cast<double>(4 * gpu.banks)) {}

  GpuWork count(double programBytes, KernelCost &cost);

private:
  /// A serial loop's straight-line code.
  struct Block {
    /// Its place in `GpuWork::loops`.
    size_t position = 0;
    /// Its steps in all, and the copies of its code.
    double total = 1, copies = 1;
    /// The registers that one step loads, and the requests that those make.
    double loaded = 0, missed = 0;
    double products = 0;
    bool readsShared = false;
  };

  Block &blockOf(const Loop &loop) { return blocks[serialLoopOf(loop).number]; }
  StepWork &stepOf(const Loop &loop) {
    return work.loops[blockOf(loop).position];
  }
  void addLoops();
  void placeGroups(KernelCost &cost);
  void addBalance(const Loop &narrowed);
  void addProduct(const Statement &statement, const FragmentProduct &product);
  void addShared(const Statement &statement, double instances);
  void addWidth(const Statement &statement, double bytes, bool isWidest);
  void addLoad(const Statement &statement, double instances);
  void addStore(const Statement &statement, double instances);
  void addCombine(const Statement &statement, double instances);
  double shareOf(const Statement &statement);
  void add(const Statement &statement);
  void addWaits(const Loop &loop);

  const LoopNest &nest;
  const Threads &threads;
  const NestCounts &counts;
  const Target &target;
  const Gpu &gpu;
  AccessModel access;
  Repeats repeats;
  SmallVector<Block, 32> blocks;
  double turnBytes;
  GpuWork work;
  Waste banks, sectors, widths;
  SmallVector<const Statement *> loads;
  /// Values made of indices alone.
  llvm::SmallPtrSet<const Statement *, 8> positions;
};

} // namespace

void WorkCounter::addLoops() {
  constexpr double kLoopInstructions = 3;
  work.loops.emplace_back().arithmetic = 10 * kLoopInstructions;
  for (const Loop &loop : nest.loops) {
    if (loop.parent && loop.is(Mapping::Serial)) {
      const Block &outer = blockOf(*loop.parent);
      auto run = static_cast<double>(loop.run);
      double steps = counts[loop.number].steps;
      bool hasTail = nest.axes[loop.digit.digit.axis].extent % loop.stride;
      blocks[loop.number] = {work.loops.size(), outer.total * steps,
                             outer.copies * run *
                                 (hasTail || loop.clear ? 2 : 1)};
      work.loops.push_back({.parent = outer.position,
                            .steps = steps,
                            .arithmetic = kLoopInstructions / run});
    }
    stepOf(loop).barriers += static_cast<double>(loop.barriers.size());
    if (loop.live && loop.is(Mapping::Serial))
      addBalance(loop);
  }
}

/// Workgroups start from the last to the first.
void WorkCounter::addBalance(const Loop &narrowed) {
  constexpr double kEven = 1.25;
  SmallVector<int64_t, 32> at(nest.loops.size());
  for (const Loop *cores : nest.coreLoops()) {
    double first = liveSteps(narrowed, at);
    at[cores->number] = cores->steps - 1;
    double last = liveSteps(narrowed, at);
    at[cores->number] = 0;
    double longest = std::max(first, last) / counts[narrowed.number].steps;
    if (first == last || longest < kEven)
      continue;
    work.isLongestFirst &=
        last > first && (cores->depth == 1 || work.longest > 1);
    work.longest = std::max(work.longest, longest);
  }
}

void WorkCounter::placeGroups(KernelCost &cost) {
  /// Registers are handed out so many at a time.
  constexpr double kGrain = 8;
  RegisterShares shares = shareRegisters(nest, threads, gpu);
  auto limit =
      static_cast<double>(std::min(target.vectorRegisters, shares.ofConsumer));
  work.registers = countRegisters(nest, threads, repeats);
  work.spilled = std::max(0.0, work.registers - limit);
  double taken =
      shares.ofConsumer > shares.atLaunch
          ? static_cast<double>(shares.atLaunch)
          : std::min(std::ceil(work.registers / kGrain) * kGrain, limit);

  auto size = static_cast<double>((threads.subgroups() + nest.producers) *
                                  gpu.subgroupSize);
  int64_t reserved = gpu.coreSharedBytes - gpu.groupSharedBytes;
  double fit = std::floor(std::min(
      {static_cast<double>(gpu.coreGroups),
       static_cast<double>(gpu.coreThreads) / size,
       static_cast<double>(gpu.coreRegisters) / (size * taken),
       static_cast<double>(gpu.coreSharedBytes) /
           static_cast<double>(nest.sharedBytes +
                               std::clamp<int64_t>(reserved, 1, 1024))}));
  // Persistent ones are launched as if each thread took all that it may.
  if (nest.persistent)
    fit = std::min(
        fit, std::floor(static_cast<double>(gpu.coreRegisters) /
                        (size * static_cast<double>(target.vectorRegisters))));
  for (const Loop *loop : nest.coreLoops())
    work.groups *= static_cast<double>(loop->steps);
  double perCore = std::ceil(work.groups / static_cast<double>(target.cores));
  work.resident = std::clamp(fit, 1.0, perCore);
  cost.groups = work.groups;
  cost.occupancy = std::min(1.0, work.resident * size /
                                     static_cast<double>(gpu.coreThreads));
  cost.waves = std::ceil(perCore / work.resident);
  cost.registers = work.registers;
  cost.spilled = work.spilled;
}

void WorkCounter::addProduct(const Statement &statement,
                             const FragmentProduct &product) {
  /// One instruction multiplies so many rows, and reads so many turns.
  constexpr double kRows = 16, kColumns = 8, kTurns = 4, kGroup = 4;
  Block &block = blockOf(*statement.home);
  StepWork &step = stepOf(*statement.home);
  auto [rows, columns, depth, left, right] = product;
  auto element = static_cast<double>(right->bytes());
  // An `f32` takes the time of two narrow factors.
  double deep = depth * element / 2;
  step.products += rows * columns * deep;
  double instructions = rows / kRows * deep /
                        static_cast<double>(gpu.fragmentDepth) *
                        (nest.groupMatrix ? kGroup : columns / kColumns);
  // Four subgroups read the right factor together, once for each 16 rows.
  if (nest.groupMatrix)
    columns *= rows / kRows / kGroup;
  for (auto [read, side] : {std::pair(left, rows), std::pair(right, columns)}) {
    if (!read->buffer || !read->buffer->isShared())
      continue;
    double least = side * depth * element / turnBytes;
    double turns = read->buffer->panel
                       ? least
                       : access.matrixTurns(*read, static_cast<int64_t>(side),
                                            static_cast<int64_t>(depth));
    step.turns += turns;
    banks.add(block.total, turns, least);
    instructions += nest.groupMatrix ? 0 : least / kTurns;
  }
  step.matrixInstructions += instructions;
  if (!nest.groupMatrix)
    step.chain =
        std::max(step.chain, deep / static_cast<double>(gpu.fragmentDepth));
  work.code += block.copies * instructions;
  ++block.products;
}

void WorkCounter::addShared(const Statement &statement, double instances) {
  Block &block = blockOf(*statement.home);
  StepWork &step = stepOf(*statement.home);
  const Buffer &tile = *statement.buffer;
  double times = instances / static_cast<double>(statement.width);
  LaneAccess lanes = access.lanesOf(statement);
  double least = std::ceil(lanes.bytes / turnBytes),
         turns = tile.panel ? least : lanes.turns;
  banks.add(block.total * times, turns, least);
  if (statement.kind == Kind::Write && tile.stages) {
    step.copyTurns += times * turns;
    return;
  }
  block.readsShared |= statement.kind == Kind::Read;
  step.accesses += times;
  // A thread takes in 8 bytes a cycle, even of a broadcast.
  step.turns +=
      times *
      std::max(turns,
               static_cast<double>(statement.width * statement.bytes()) / 8);
}

/// The address, and perhaps its division, clamp or guard.
static double addressInstructions(const Statement &statement) {
  return llvm::any_of(statement.address.parts(),
                      [](const Index::Part &part) { return part.inner; })
             ? 6
         : statement.mayStray ? 2
                              : 0.5;
}

void WorkCounter::addWidth(const Statement &statement, double bytes,
                           bool isWidest) {
  widths.add(bytes,
             isWidest
                 ? 1
                 : static_cast<double>(statement.width * statement.bytes()) /
                       static_cast<double>(target.vectorBytes),
             1);
}

void WorkCounter::addLoad(const Statement &statement, double instances) {
  Block &block = blockOf(*statement.home);
  StepWork &step = stepOf(*statement.home);
  double times = instances / static_cast<double>(statement.width);
  LaneAccess lanes = access.lanesOf(statement);
  sectors.add(block.total * times, lanes.sectors,
              std::ceil(lanes.bytes / static_cast<double>(gpu.sectorBytes)));
  auto tile = llvm::find_if(nest.buffers, [&](const Buffer &buffer) {
    return buffer.source == &statement;
  });
  bool isCopy = tile != nest.buffers.end();

  // Copies go past the first cache, which has what shared memory leaves.
  double room =
      isCopy ? 0
             : std::max(0.0, static_cast<double>(target.caches.front().bytes) /
                                     work.resident -
                                 static_cast<double>(nest.sharedBytes)) /
                   2;
  double bytes = access.traffic(statement, counts, room);
  if (bytes <= room && llvm::any_of(loads, [&](const Statement *earlier) {
        return earlier->op == statement.op;
      }))
    bytes = 0;
  loads.push_back(&statement);
  addWidth(statement, bytes, isCopy && tile->isBulk);
  double requests = bytes / static_cast<double>(gpu.sectorBytes) * lanes.lines /
                    lanes.sectors / block.total / work.subgroups;
  step.requests += requests;
  if (!isCopy || !tile->isBulk) {
    step.accesses += times;
    step.arithmetic += times * addressInstructions(statement);
  }
  if (!isCopy) {
    step.turns += times * access.cacheTurns(statement);
    block.missed += requests;
    block.loaded +=
        times *
        std::max(1.0,
                 static_cast<double>(statement.width * statement.bytes()) / 4);
  } else if (!tile->isBulk && llvm::any_of(tile->padding, [&](int64_t gap) {
               return gap * statement.bytes() % target.lineBytes;
             })) {
    step.splitRequests += requests;
  }
}

void WorkCounter::addStore(const Statement &statement, double instances) {
  StepWork &step = stepOf(*statement.home);
  double times = instances / static_cast<double>(statement.width);
  LaneAccess lanes = access.lanesOf(statement);
  double least = lanes.bytes / static_cast<double>(gpu.sectorBytes);
  addWidth(statement,
           blockOf(*statement.home).total * work.subgroups * times *
               lanes.bytes,
           nest.stagedStore);
  if (nest.stagedStore) {
    constexpr double kAccessesOfLine = 1.5, kPasses = 3;
    double lines = times * lanes.bytes / static_cast<double>(target.lineBytes);
    step.accesses += kAccessesOfLine * lines;
    step.turns += kPasses * lines;
    step.requests += lines;
    step.nearWaits += 2;
    sectors.add(blockOf(*statement.home).total * times, least, least);
    return;
  }
  sectors.add(blockOf(*statement.home).total * times, lanes.sectors,
              std::ceil(least));
  step.accesses += times;
  step.arithmetic += times * addressInstructions(statement);
  step.turns += times * access.cacheTurns(statement);
  step.requests += times * lanes.lines;
  step.partialSectors += times * (lanes.sectors - least);
}

void WorkCounter::addCombine(const Statement &statement, double instances) {
  StepWork &step = stepOf(*statement.home);
  bool isShared = statement.buffer->isShared();
  double parts =
      isShared
          ? static_cast<double>(statement.buffer->shape.back())
          : std::log2(
                threads.dimensions[statement.across->digit.dimension()].lanes);
  step.arithmetic += instances * parts;
  step.accesses += instances * parts;
  step.turns += instances * parts;
  step.nearWaits += isShared ? 1 : parts;
}

/// The share of its loop's steps at which `statement` is not folded away.
double WorkCounter::shareOf(const Statement &statement) {
  const Loop &loop = serialLoopOf(*statement.home);
  auto isPosition = [&](const Statement *value) {
    return positions.contains(value);
  };
  if (statement.kind != Kind::Compute || !loop.clear)
    return 1;
  if (isa<IndexOp, ConstantOp>(statement.op) ||
      llvm::all_of(statement.operands, isPosition))
    positions.insert(&statement);
  auto call = dyn_cast<CallOp>(statement.op);
  bool isMask = call && call.getCallee() == Function::Select &&
                isPosition(statement.operands[0]);
  return isMask || isPosition(&statement)
             ? std::min(1.0, 2 / counts[loop.number].steps)
             : 1;
}

void WorkCounter::add(const Statement &statement) {
  if (auto product = fragmentProductOf(statement, threads))
    return addProduct(statement, *product);
  if (isInMatrixUnit(statement) || repeats.contains(&statement) ||
      (statement.buffer && statement.buffer->holdsMatrix))
    return;
  Block &block = blockOf(*statement.home);
  StepWork &step = stepOf(*statement.home);
  double instances = instancesOf(statement);
  Instructions price;
  if (statement.kind == Kind::Compute)
    price = gpuInstructionsOf(statement.op);
  else if (statement.kind == Kind::Accumulate ||
           statement.kind == Kind::Repair || statement.kind == Kind::Carry)
    price.all = statement.buffer->element.isF64() ? 4 : 1;
  double times = instances * shareOf(statement);
  step.arithmetic += times * price.all;
  step.special += times * price.special;

  double accesses = statement.leavesThread() ? 1 : 0;
  work.code += instances * block.copies *
               (price.all + accesses / static_cast<double>(statement.width));

  if (statement.kind == Kind::Combine) {
    addCombine(statement, instances);
  } else if (statement.kind == Kind::Load) {
    addLoad(statement, instances);
  } else if (statement.kind == Kind::Store) {
    addStore(statement, instances);
  } else if (statement.leavesThread()) {
    addShared(statement, instances);
  } else if (statement.buffer && statement.buffer->isIndexed) {
    // Such a tile lies in memory, and each write goes on to the last cache.
    step.accesses += instances;
    step.turns += 2 * instances;
    step.requests += statement.kind == Kind::Read ? 0 : instances;
    work.code += instances * block.copies;
  }
}

void WorkCounter::addWaits(const Loop &loop) {
  /// A thread has so many words on their way from memory.
  constexpr double kInFlight = 32;
  /// Prefetching wants a step's tiles before the last 32 bytes of the one
  /// before.
  constexpr double kLastBytes = 32;
  const Block &block = blocks[loop.number];
  StepWork &step = work.loops[block.position];
  auto run = static_cast<double>(loop.run);
  step.farWaits +=
      std::min(std::ceil(block.loaded * run / kInFlight) / run, block.missed);
  step.nearWaits += block.readsShared || block.loaded > 0 ? 1 / run : 0;
  if (!nest.groupMatrix)
    step.nearWaits += nest.prefetched ? 0 : block.products;
  else if (!onlyProductOf(loop) ||
           !llvm::all_of(loop.buffers, std::mem_fn(&Buffer::isBulk)))
    step.productWaits += block.products;

  int64_t stages = 0;
  bool byThreads = false;
  double depthBytes = INFINITY;
  for (const Buffer &tile : nest.buffers) {
    if (!tile.stages || &serialLoopOf(*tile.home) != &loop)
      continue;
    stages = stages ? std::min(stages, tile.stages) : tile.stages;
    byThreads |= !tile.isBulk;
    depthBytes = static_cast<double>(loop.stride * elementBytes(tile.element));
  }
  step.isProduced = stages && !byThreads;
  step.barriers += byThreads && stages > 1 ? 1 : 0;
  if (stages > 1 && loop.parent)
    step.ahead = static_cast<double>(stages - 1) -
                 (nest.prefetched ? std::min(0.5, kLastBytes / depthBytes) : 0);
  // What the kernel copies once arrives with the first tiles of its pipeline.
  else if (stages &&
           (loop.parent || llvm::none_of(nest.buffers, [](const Buffer &tile) {
              return tile.stages > 1;
            })))
    step.farWaits += 1;
}

GpuWork WorkCounter::count(double programBytes, KernelCost &cost) {
  work.subgroups = static_cast<double>(threads.subgroups());
  work.groupMatrix = nest.groupMatrix;
  work.persistent = nest.persistent;
  work.hasProducer = nest.producers > 0;
  addLoops();
  placeGroups(cost);
  for (const Statement &statement : nest.statements)
    add(statement);
  for (const Loop &loop : nest.loops)
    if (&serialLoopOf(loop) == &loop)
      addWaits(loop);
  cost.bankConflicts = banks.factor();
  cost.uncoalesced = sectors.factor();
  work.narrowness = 1 - widths.factor();

  auto capacity = static_cast<double>(target.caches.back().bytes);
  work.memoryBytes =
      cost.bytes *
          std::min(1.0, std::max(programBytes / 2, cost.bytes) / capacity) +
      access.bytesReadAgain(loads, counts, work.groups,
                            work.resident * static_cast<double>(target.cores));
  return std::move(work);
}

GpuWork luminal::countGpuWork(const LoopNest &nest, const Threads &threads,
                              const NestCounts &counts, const Target &target,
                              const Gpu &gpu, double programBytes,
                              KernelCost &cost) {
  return WorkCounter(nest, threads, counts, target, gpu)
      .count(programBytes, cost);
}
