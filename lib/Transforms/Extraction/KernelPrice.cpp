// What a kernel costs its region: its modelled time, and the memory it takes.

#include "KernelBuilder.h"

#include "../Subscripts.h"
#include "Luminal/LoopNest/LoopNest.h"
#include "Luminal/Transforms/CostModel.h"
#include "Luminal/Transforms/Room.h"
#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;

/// Loops are narrowed where that saves more than constant bounds are worth.
static KernelCost narrowAndEstimate(const RegionGraph &graph,
                                    ScheduledKernel &kernel) {
  constexpr double kMostLive = 0.9;
  KernelOp op = *kernel.op;
  op.setNarrowed(graph.rules.has(permit::kNarrow.name) && !op.getInPlace() &&
                 !op.getOps<IndexOp>().empty());
  KernelCost cost = estimateCost(op, graph.target, graph.tensorBytes);
  if (!op.getNarrowed())
    return cost;
  if (cost.live <= kMostLive) {
    kernel.rules.insert(permit::kNarrow.name);
    return cost;
  }
  op.setNarrowed(false);
  return cost.live == 1 ? cost
                        : estimateCost(op, graph.target, graph.tensorBytes);
}

/// If the loop nest refuses a copy, takes the next plainer kind.
static bool relaxCopy(KernelOp kernel, const Target &target) {
  if (llvm::none_of(kernel.getOps<ContiguousOp>(),
                    [](ContiguousOp tile) { return tile.getStages(); }))
    return false;
  LoopNest nest;
  if (succeeded(nest.build(kernel, target)))
    return false;
  auto tile = dyn_cast<ContiguousOp>(nest.culprit);
  if (!tile || !tile.getStages())
    return false;
  if (tile.getBulk())
    tile.setBulk(false);
  else
    tile.removeStagesAttr();
  return true;
}

void luminal::priceKernel(const RegionGraph &graph, KernelRoot root,
                          ScheduledKernel &kernel) {

  KernelCost cost = narrowAndEstimate(graph, kernel);
  while (std::isinf(cost.seconds) && relaxCopy(*kernel.op, graph.target))
    cost = narrowAndEstimate(graph, kernel);
  for (ContiguousOp tile : kernel.op->getOps<ContiguousOp>()) {
    if (tile.getStages())
      kernel.rules.insert(permit::kPipeline.name);
    if (tile.getBulk())
      kernel.rules.insert(permit::kBulk.name);
  }
  const Target &target = graph.target;
  auto cores = static_cast<double>(target.cores);
  double caches = 0;
  for (const auto &cache : target.caches)
    caches += cache.shared ? 0 : static_cast<double>(cache.bytes) * cores;

  kernel.mayPrefetch = cost.mayPrefetch;
  kernel.scratchBytes = cost.scratchBytes;
  kernel.isNarrow =
      target.gpu
          ? cost.groups < 2 * cores
          : cores > 1 && !kernel.rules.contains(permit::kParallelize.name);
  double handicap =
      memoryHandicap(cost.scratchBytes, graph.tensorBytes + caches);
  // All kernels share their scratch memory, so it always adds to the peak.
  if (graph.region->hasAttr(kRoomAttr) && caches > 0)
    handicap = std::max(1.0, cost.scratchBytes / caches);
  kernel.seconds = cost.seconds * handicap;
  if (root.result)
    return;
  // An intermediate that outgrows all the region's tensors goes to main memory
  // and back, or sends there what other regions keep in the last cache.
  RankedTensorType type = kernel.op->getType();
  auto bytes = static_cast<double>(type.getNumElements() *
                                   elementBytes(type.getElementType()));
  kernel.seconds +=
      2 * std::max(0.0, bytes - graph.tensorBytes - caches) /
      (target.memoryBytesPerCycle * cores * target.gigahertz * 1e9);
}
