#include "Luminal/Transforms/CostModel.h"

#include "../Subscripts.h"
#include "GpuCost.h"
#include "Luminal/LoopNest/Prefetches.h"
#include "NestCounts.h"

using namespace mlir;
using namespace mlir::luminal;

static int64_t evaluate(const Bound &bound, ArrayRef<int64_t> steps) {
  if (bound.parts.empty())
    return bound.value
        .substitute([&](const Index::Part &part) { return steps[part.value]; })
        .constant();
  auto values = llvm::map_to_vector(
      bound.parts, [&](const Bound &part) { return evaluate(part, steps); });
  return bound.isLeast ? *llvm::min_element(values)
                       : *llvm::max_element(values);
}

double luminal::liveSteps(const Loop &loop, ArrayRef<int64_t> steps) {
  if (!loop.live)
    return static_cast<double>(loop.steps);
  int64_t begin = std::max<int64_t>(0, evaluate(loop.live->begin, steps)),
          end = std::min(loop.steps, evaluate(loop.live->end, steps));
  return static_cast<double>(std::max<int64_t>(0, end - begin));
}

/// The share of its steps that a narrowed loop takes, at evenly spread steps
/// of the loops around it.
static double liveShare(const LoopNest &nest, const Loop &loop) {
  constexpr int kSamples = 12;
  SmallVector<const Loop *> path;
  for (const Loop *outer = &loop; outer->parent; outer = outer->parent)
    path.push_back(outer);
  SmallVector<int64_t, 32> steps(nest.loops.size());
  double taken = 0, weights = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    double weight = 1;
    for (const Loop *outer : llvm::reverse(path)) {
      int64_t begin = 0, end = outer->steps;
      if (outer->live) {
        begin = std::max(begin, evaluate(outer->live->begin, steps));
        end = std::clamp(evaluate(outer->live->end, steps), begin,
                         std::max(begin, end));
      }
      auto count = static_cast<double>(end - begin);
      weights += outer == &loop ? weight : 0;
      weight *= count / static_cast<double>(outer->steps);
      int turn = (sample + 5 * static_cast<int>(outer->depth)) % kSamples;
      steps[outer->number] =
          begin + static_cast<int64_t>(count * (turn + 0.5) / kSamples);
    }
    taken += weight;
  }
  return std::max(weights > 0 ? taken / weights : 0,
                  0.5 / static_cast<double>(loop.steps));
}

NestCounts luminal::countLoops(const LoopNest &nest, const Target &target) {
  using llvm::divideCeilSigned;
  NestCounts counts(nest.loops.size());
  counts[0].block = &nest.root();
  int64_t tasks = 1;
  for (const Loop &loop : llvm::drop_begin(nest.loops)) {
    const LoopCounts &outer = counts[loop.parent->number];
    LoopCounts &own = counts[loop.number];
    int64_t extent = nest.axes[loop.digit.digit.axis].extent;
    int64_t span = loop.earlier ? loop.earlier->stride : extent;
    int64_t width =
        loop.stride * (loop.is(Mapping::Lanes) ? target.lanes() : 1);
    auto perStart = [&](int64_t unit) {
      int64_t all = extent / span * divideCeilSigned(span, unit) +
                    divideCeilSigned(extent % span, unit);
      return static_cast<double>(all) /
             static_cast<double>(divideCeilSigned(extent, span));
    };
    // A size that is at its bound cuts off only what the tail lacks anyway.
    bool isNarrowed = loop.live && (!nest.axes[loop.digit.digit.axis].dynamic ||
                                    !loop.live->end.parts.empty() ||
                                    loop.live->begin != Bound{0});
    double share = isNarrowed ? liveShare(nest, loop) : 1;
    own.live = outer.live * share;
    own.steps = perStart(width) * share;
    own.points = std::max(1.0, perStart(loop.stride) * share);
    own.total = outer.total * own.steps;
    if (loop.is(Mapping::Cores)) {
      double before =
          static_cast<double>(tasks) /
          static_cast<double>(divideCeilSigned(tasks, target.cores));
      tasks *= loop.steps;
      double now = static_cast<double>(tasks) /
                   static_cast<double>(divideCeilSigned(tasks, target.cores));
      own.total *= before / now;
    }
    bool hasTail = span % loop.stride || extent % loop.stride;
    own.copies = outer.copies * (loop.isFlat() ? own.steps : hasTail ? 2 : 1);
    own.hotCopies = outer.hotCopies * (loop.isFlat() ? own.steps : 1);
    own.block = loop.isFlat() ? outer.block : &loop;
    own.lanes = loop.is(Mapping::Lanes) ? &loop : outer.lanes;
  }
  return counts;
}

/// A size is modelled at its bound, and any other scalar half way to it.
static void assumeScalars(const LoopNest &nest, Bound &bound) {
  bound.value = bound.value.substitute([&](const Index::Part &part) -> Index {
    const RunTimeScalar *scalar = nest.scalarAt(part.value);
    if (!scalar)
      return Index::variable(part.value, part.range.high + 1);
    return scalar->isSize ? scalar->most : (scalar->most + 1) / 2;
  });
  for (Bound &part : bound.parts)
    assumeScalars(nest, part);
}

static void assumeScalars(LoopNest &nest) {
  for (Loop &loop : nest.loops)
    for (std::optional<StepRange> *range : {&loop.live, &loop.clear})
      if (*range && !nest.scalars.empty())
        for (Bound *bound : {&(*range)->begin, &(*range)->end})
          assumeScalars(nest, *bound);
}

static double tensorBytes(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return static_cast<double>(tensor.getNumElements() *
                             elementBytes(tensor.getElementType()));
}

/// The operations and the bytes that no schedule of these terms can avoid.
static void addLimits(KernelOp kernel, KernelCost &cost) {
  ArrayRef<Axis> axes = kernel.getAxes().getAxes();
  for (Operation &op : *kernel.getBody()) {
    if (op.hasTrait<Pointwise>())
      cost.operations += countPoints(digitsOf(op.getResult(0)), axes);
    else if (ReduceOp reduce{&op};
             reduce &&
             reduce.getOver().getLoops().back().digit.level + 1 == kDigits &&
             !(ReduceOp(reduce.getInput().getDefiningOp())))
      cost.operations += countPoints(digitsOf(reduce.getInput()), axes);
  }
  cost.bytes = tensorBytes(kernel.getType());
  for (BlockArgument input : kernel.getBody()->getArguments()) {
    double read = 0;
    for (Operation *load : input.getUsers())
      read += countPoints(digitsOf(load->getResult(0)), axes) *
              static_cast<double>(elementBytes(elementType(input)));
    cost.bytes += std::min(read, tensorBytes(input.getType()));
  }
}

KernelCost luminal::estimateCost(KernelOp kernel, const Target &target,
                                 double programBytes) {
  /// The share of the shorter of issue time and memory time that the longer one
  /// fails to hide.
  constexpr double kExposed = 0.15;
  constexpr double kCallCycles = 60;
  /// Past this, compiling a kernel takes seconds.
  constexpr double kMostStatements = 20'000;

  KernelCost cost;
  cost.seconds = INFINITY;
  addLimits(kernel, cost);
  LoopNest nest;
  if (failed(nest.build(kernel, target)))
    return cost;
  assumeScalars(nest);
  NestCounts counts = countLoops(nest, target);
  for (const LoopCounts &count : counts)
    cost.live = std::min(cost.live, count.live);
  cost.operations *= cost.live;
  if (target.gpu) {
    estimateGpuCost(kernel, nest, counts, target, programBytes, cost);
    return cost;
  }
  for (const Buffer &buffer : nest.buffers)
    if (buffer.memory == Memory::Cache)
      cost.scratchBytes += static_cast<double>(
          buffer.size() * elementBytes(buffer.element) * target.cores);
  double statements = 0, hot = 0;
  for (const Statement &statement : nest.statements) {
    statements += counts[statement.home->number].copies;
    hot += counts[statement.home->number].hotCopies;
  }
  if (statements > kMostStatements)
    return cost;

  cost.mayPrefetch = !findPrefetches(nest).empty();
  double issue = instructionCycles(nest, counts, target);
  auto [streaming, waiting] = memoryCycles(nest, counts, target, programBytes);
  double cycles = std::max(issue, streaming) +
                  kExposed * std::min(issue, streaming) + waiting;
  // Code has to be fetched too, and long code crowds the instruction cache.
  cycles =
      cycles * (1 + (3 * hot + statements) / kMostStatements / 16) + statements;
  cycles += nest.coreLoops().empty() ? kCallCycles : target.launchCycles;
  cost.seconds = cycles / (target.gigahertz * 1e9);
  return cost;
}

double luminal::memoryHandicap(double bytes, double tensorBytes) {
  constexpr double kFreeBytes = 1 << 20, kEachDoubling = 0.25;
  return 1 + kEachDoubling *
                 std::log2(std::max(1.0, bytes / (tensorBytes + kFreeBytes)));
}
