// The model of a GPU without fragments, whose loads and copies all block.
//
// A core runs as many workgroups at once as its threads, registers and shared
// memory allow. Such a wave takes as long as its busiest unit, or as one
// subgroup takes alone with all its waits. Memory works beside that.

#include "GpuCost.h"
#include "GpuThread.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

/// What one subgroup does in all.
struct Work {
  double arithmetic = 0, accesses = 0, products = 0, barriers = 0;
  /// Cycles of the unit that serves loads, stores and shuffles.
  double turns = 0;
  /// Cycles that it waits for results.
  double waits = 0;
  /// Instructions of code.
  double code = 0;
};

/// The cycles until a load from shared memory or a shuffle has its result.
constexpr double kNearLatency = 25;
constexpr double kLaneLoopCode = 8;

class GpuModel {
public:
  GpuModel(const LoopNest &nest, const Threads &threads,
           const NestCounts &counts, const Target &target, const Gpu &gpu)
      : nest(nest), threads(threads), counts(counts), target(target), gpu(gpu),
        access(nest, threads, target, gpu), blocks(nest.loops.size()) {}

  void estimate(double programBytes, KernelCost &cost);

private:
  /// A serial loop's straight-line code.
  struct Block {
    /// Its steps in all, and the copies of its code.
    double steps = 1, copies = 1;
    /// The steps whose loads are on their way together.
    double run = 1;
    /// The registers that one of its reduced steps has loaded.
    double operands = 0;
    /// The registers that one step loads from global memory.
    double fetched = 0;
    bool readsShared = false;
  };

  Block &blockOf(const Statement &statement) {
    return blocks[counts[statement.home->number].block->number];
  }
  void addLoops();
  void addAccess(const Statement &statement, double instances);
  void addCombine(const Statement &statement, double times);
  void addMatrices(const Statement &step, MatrixShape shape);
  void add(const Statement &statement);
  double countRegisters() const;
  double memoryCycles(double resident, double programBytes,
                      const KernelCost &cost) const;

  const LoopNest &nest;
  const Threads &threads;
  const NestCounts &counts;
  const Target &target;
  const Gpu &gpu;
  AccessModel access;
  SmallVector<Block, 32> blocks;
  Work work;
  Waste banks, sectors;
  /// The loads and the store, without those that an earlier one makes needless.
  SmallVector<const Statement *> transfers;
};

} // namespace

/// Two times that overlap, least well where they are alike.
static double overlap(double a, double b) {
  constexpr double kExposed = 0.02;
  return std::sqrt(std::hypot(a * a, b * b)) + kExposed * std::min(a, b);
}

void GpuModel::addLoops() {
  constexpr double kLoopInstructions = 3;
  for (const Loop &loop : nest.loops) {
    Block &block = blocks[loop.number];
    block = loop.parent ? blocks[loop.parent->number] : Block();
    if (loop.parent && loop.is(Mapping::Serial)) {
      block.steps *= counts[loop.number].steps;
      block.run = static_cast<double>(loop.run);
      bool hasTail = nest.axes[loop.digit.digit.axis].extent % loop.stride;
      block.copies *= static_cast<double>(loop.run) * (hasTail ? 2 : 1);
      work.arithmetic +=
          kLoopInstructions * block.steps / static_cast<double>(loop.run);
    }
    work.barriers += block.steps * static_cast<double>(loop.barriers.size());
  }
}

void GpuModel::addAccess(const Statement &statement, double instances) {
  Block &block = blockOf(statement);
  bool reads = statement.kind == Kind::Load || statement.kind == Kind::Read;
  auto width = static_cast<double>(statement.width);
  double times = instances * block.steps / width;
  LaneAccess lanes = access.lanesOf(statement);
  work.accesses += times;
  if (statement.buffer) {
    block.readsShared |= reads;
    banks.taken += times * lanes.turns;
    banks.least +=
        times * std::ceil(lanes.bytes / static_cast<double>(4 * gpu.banks));
  } else {
    transfers.push_back(&statement);
    block.fetched +=
        reads ? instances / width *
                    std::max(1.0,
                             width * static_cast<double>(statement.bytes()) / 4)
              : 0;
    sectors.taken += times * lanes.sectors;
    sectors.least +=
        times * std::ceil(lanes.bytes / static_cast<double>(gpu.sectorBytes));
    // The address, and perhaps its division, clamp or guard.
    work.arithmetic +=
        times *
        (llvm::any_of(statement.address.parts(),
                      [](const Index::Part &part) { return part.inner; })
             ? 6
             : 1);
  }
  // Such a device's compiler makes a loop of each access.
  if (gpu.laneAccessCycles > 0 && !lanes.isUniform)
    work.code += instances * block.copies * kLaneLoopCode;
  if (gpu.laneAccessCycles > 0)
    work.turns +=
        times * width * gpu.laneAccessCycles *
        (lanes.isUniform && reads ? 1 : static_cast<double>(gpu.subgroupSize));
  else
    // A thread takes in so many bytes each cycle, even of a broadcast.
    work.turns += times * std::max({lanes.turns, lanes.lines, width / 2});

  if (!reads)
    return;
  double held = instances;
  for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent)
    if (loop->is(Mapping::Unrolled) && statement.variesAlong(*loop))
      held /= slotsOf(*loop) /
              (statement.address.stride(loop->number) == 1 ? width : 1);
  block.operands +=
      statement.home->is(Mapping::Dealt)
          ? 0
          : held * wordsOf(elementType(statement.op->getResult(0)));
}

void GpuModel::addCombine(const Statement &statement, double times) {
  if (statement.buffer->holdsMatrix)
    return;
  bool isShared = statement.buffer->isShared();
  double steps =
      isShared
          ? static_cast<double>(statement.buffer->shape.back())
          : std::log2(
                threads.dimensions[statement.across->digit.dimension()].lanes);
  work.arithmetic += times * steps * (addsUp(statement.op) ? 1 : 3);
  work.accesses += times * steps;
  work.turns +=
      times * steps * (isShared ? std::max(0.5, gpu.laneAccessCycles) : 1);
  work.waits +=
      blockOf(statement).steps * kNearLatency * (isShared ? 1 : steps);
}

void GpuModel::addMatrices(const Statement &step, MatrixShape shape) {
  std::optional<MatrixLoops> loops = findMatrixLoops(step);
  if (!loops)
    return;
  Block &block = blockOf(step);
  double rows = runsOf(*loops->rows), columns = runsOf(*loops->columns);
  double depth = static_cast<double>(step.home->parent->parent->size) /
                 static_cast<double>(shape.k);
  double times = block.steps * depth;
  work.products +=
      times * rows * columns * static_cast<double>(shape.m * shape.n * shape.k);
  work.accesses += times * (rows + columns + rows * columns);
  work.code += block.copies * depth * (rows + columns + rows * columns);
  for (auto [read, count, side] :
       {std::tuple(loops->left, rows, shape.m),
        std::tuple(loops->right, columns, shape.n)}) {
    auto elements = static_cast<double>(side * shape.k);
    double turns = access.matrixTurns(*read, side, shape.k);
    banks.taken += times * count * turns;
    banks.least +=
        times * count * elements / static_cast<double>(2 * gpu.banks);
    work.turns +=
        times * count *
        (gpu.laneAccessCycles > 0 ? elements * gpu.laneAccessCycles : turns);
    block.operands +=
        count * elements / static_cast<double>(2 * gpu.subgroupSize);
  }
  block.readsShared = true;
  // Each block of the result goes through shared memory.
  double results = blocks[step.buffer->home->number].steps * rows * columns;
  work.barriers +=
      2 * blocks[step.buffer->home->number].steps *
      std::ceil(rows * columns / static_cast<double>(nest.matrixBatch));
  work.turns += 2 * results * static_cast<double>(shape.m * shape.n) *
                (gpu.laneAccessCycles > 0 ? gpu.laneAccessCycles
                                          : 2 / static_cast<double>(gpu.banks));
}

void GpuModel::add(const Statement &statement) {
  /// How much slower a GPU is with `f64`, at the least.
  constexpr double kWide = 4;
  const Block &block = blockOf(statement);
  if (statement.kind == Kind::Accumulate && statement.buffer->holdsMatrix &&
      nest.matrix)
    return addMatrices(statement, *nest.matrix);
  if (isInMatrixUnit(statement))
    return;
  // A value stays in its register as long as the loop that loaded it is open.
  if (statement.kind == Kind::Load &&
      llvm::any_of(transfers, [&](const Statement *earlier) {
        return earlier->op == statement.op && &blockOf(*earlier) == &block &&
               earlier->home->digit == statement.home->digit;
      }))
    return;

  double instances = instancesOf(statement), times = instances * block.steps;
  double instructions = 0;
  if (statement.kind == Kind::Compute)
    instructions =
        instructionsOf(statement.op) *
        (elementType(statement.op->getResult(0)).isF64() ? kWide : 1);
  else if (statement.kind == Kind::Accumulate ||
           statement.kind == Kind::Repair || statement.kind == Kind::Carry)
    instructions = (addsUp(statement.op) ? 1 : 2) *
                   (statement.buffer->element.isF64() ? kWide : 1);
  work.arithmetic += times * instructions;
  work.code += instances * block.copies * std::max(0.5, instructions);

  if (statement.kind == Kind::Combine) {
    addCombine(statement, times);
  } else if (statement.leavesThread()) {
    addAccess(statement, instances);
  } else if (statement.buffer && statement.buffer->isIndexed) {
    work.accesses += times;
    work.turns +=
        times * std::max(2.0, gpu.laneAccessCycles *
                                  static_cast<double>(gpu.subgroupSize));
  }
}

double GpuModel::countRegisters() const {
  constexpr double kForIndices = 24;
  // A tile takes over the registers of the one that it is combined from.
  double held = 0;
  for (const Buffer &buffer : nest.buffers)
    if (!buffer.isShared() && !buffer.isIndexed && !buffer.holdsMatrix)
      held += static_cast<double>(buffer.size()) * wordsOf(buffer.element);
  double operands = 0;
  for (const Block &block : blocks)
    operands = std::max(operands, block.operands);
  return kForIndices + held + operands;
}

/// The cycles that the last cache and the device's memory take.
double GpuModel::memoryCycles(double resident, double programBytes,
                              const KernelCost &cost) const {
  /// Workgroups that run at once share much of what they fetch.
  constexpr double kSharing = 16;
  auto cores = static_cast<double>(target.cores);
  double room = static_cast<double>(target.caches.front().bytes) / resident /
                static_cast<double>(transfers.size());
  double passed = 0;
  for (const Statement *statement : transfers)
    passed += cost.groups * access.traffic(*statement, counts, room);
  const CacheLevel &last = target.caches.back();
  double busy = std::min(cores, cost.groups);
  double cycles = passed / last.bytesPerCycle / busy;
  auto capacity = static_cast<double>(last.bytes);
  double missed = cost.bytes > capacity
                      ? std::max(cost.bytes, passed / kSharing)
                      : cost.bytes * std::min(1.0, programBytes / capacity / 2);
  return overlap(cycles, missed / target.memoryBytesPerCycle / cores);
}

void GpuModel::estimate(double programBytes, KernelCost &cost) {
  /// Past this, a driver takes seconds to compile a kernel.
  constexpr double kMostCode = 12'000;
  /// A subgroup alone issues an instruction every so many cycles, has so many
  /// words on their way from memory, and takes so long to start.
  constexpr double kIssueCycles = 2, kInFlight = 32, kStartCycles = 40;
  constexpr double kStraggling = 0.25;
  addLoops();
  for (const Statement &statement : nest.statements)
    add(statement);
  if (work.code > kMostCode)
    return;

  double registers = countRegisters(),
         spilled = registers - static_cast<double>(target.vectorRegisters);
  if (spilled > 0) {
    work.turns += work.arithmetic * 2 * spilled / registers;
    registers -= spilled;
  }
  auto subgroups = static_cast<double>(threads.subgroups());
  double size = subgroups * static_cast<double>(gpu.subgroupSize);
  double fit = std::floor(
      std::min({static_cast<double>(gpu.coreGroups),
                static_cast<double>(gpu.coreThreads) / size,
                static_cast<double>(gpu.coreRegisters) / (size * registers),
                static_cast<double>(gpu.coreSharedBytes) /
                    static_cast<double>(nest.sharedBytes + 1)}));
  // The driver would have to spill in order to run even one.
  if (fit < 1)
    work.turns += work.arithmetic;
  for (const Loop *loop : nest.coreLoops())
    cost.groups *= static_cast<double>(loop->steps);
  double perCore = std::ceil(cost.groups / static_cast<double>(target.cores));
  double resident = std::clamp(fit, 1.0, perCore);
  cost.occupancy =
      std::min(1.0, resident * size / static_cast<double>(gpu.coreThreads));
  cost.waves = std::ceil(perCore / resident);
  cost.bankConflicts = banks.factor();
  cost.uncoalesced = sectors.factor();

  double instructions = work.arithmetic + work.accesses;
  double arithmetic = work.arithmetic / target.arithmeticUnits,
         products = work.products / gpu.matrixProductsPerCycle;
  double barriers = work.barriers * gpu.barrierCycles, cycles = 0;
  if (gpu.laneAccessCycles > 0) {
    // Subgroups take turns on a core that does one thing at a time. The cores
    // do not finish together.
    cycles = (perCore + kStraggling) *
             (subgroups * (arithmetic + products + work.turns + barriers +
                           kStartCycles) +
              5 * kStartCycles);
  } else {
    for (const Block &block : blocks)
      work.waits +=
          block.steps * (std::ceil(block.fetched * block.run / kInFlight) /
                             block.run * gpu.memoryLatency +
                         (block.readsShared ? kNearLatency / 4 : 0));
    double busy =
        subgroups *
        overlap(std::max({arithmetic, products,
                          (instructions + kStartCycles) / target.issueWidth}),
                work.turns / target.loadUnits);
    // Subgroups that meet at barriers all work, and all wait, at the same time.
    double alone =
        std::max(kIssueCycles * instructions + target.issueWidth * products,
                 work.barriers > 0 ? busy : 0) +
        work.waits + barriers + kStartCycles;
    // The workgroups of a wave hide each other's waits.
    cycles = overlap(perCore * busy, cost.waves * alone);
  }
  cycles = overlap(cycles, memoryCycles(resident, programBytes, cost));
  // Long code crowds the instruction cache.
  cycles = cycles * (1 + work.code / kMostCode / 8) + target.launchCycles;
  cost.seconds = cycles / (target.gigahertz * 1e9);
}

void luminal::estimateGpuCost(KernelOp kernel, const LoopNest &nest,
                              const NestCounts &counts, const Target &target,
                              double programBytes, KernelCost &cost) {
  if (!nest.threads || !target.gpu)
    return;
  auto fits = [&](Type type) {
    auto tensor = cast<RankedTensorType>(type);
    return tensor.getNumElements() * elementBytes(tensor.getElementType()) <=
           target.gpu->bufferBytes;
  };
  if (!fits(kernel.getType()) ||
      !llvm::all_of(kernel.getBody()->getArgumentTypes(), fits))
    return;
  if (target.gpu->fragmentDepth)
    cost.seconds = gpuSeconds(countGpuWork(nest, *nest.threads, counts, target,
                                           *target.gpu, programBytes, cost),
                              target);
  else
    GpuModel(nest, *nest.threads, counts, target, *target.gpu)
        .estimate(programBytes, cost);
}
