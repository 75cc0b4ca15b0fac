#include "Luminal/Transforms/CostModel.h"

#include "../Subscripts.h"
#include "NestCounts.h"

using namespace mlir;
using namespace mlir::luminal;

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
    own.steps = perStart(width);
    own.points = perStart(loop.stride);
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
    own.block = loop.isFlat() ? outer.block : &loop;
    own.lanes = loop.is(Mapping::Lanes) ? &loop : outer.lanes;
  }
  return counts;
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
  if (failed(nest.build(kernel, target.lanes())))
    return cost;
  NestCounts counts = countLoops(nest, target);
  double statements = 0;
  for (const Statement &statement : nest.statements)
    statements += counts[statement.home->number].copies;
  if (statements > kMostStatements)
    return cost;

  double issue = instructionCycles(nest, counts, target);
  auto [streaming, waiting] = memoryCycles(nest, counts, target, programBytes);
  double cycles = std::max(issue, streaming) +
                  kExposed * std::min(issue, streaming) + waiting;
  // Code has to be fetched too, and long code crowds the instruction cache.
  cycles = cycles * (1 + statements / kMostStatements / 4) + statements;
  cycles += nest.coreLoops().empty() ? kCallCycles : target.launchCycles;
  cost.seconds = cycles / (target.gigahertz * 1e9);
  return cost;
}
