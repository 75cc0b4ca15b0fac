#include "Emission.h"

#include "Nvidia.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::luminal;

GpuEmission::GpuEmission(const LoopNest &nest, const Threads &threads,
                         const Gpu &gpu, gpu::GPUFuncOp function)
    : nest(nest), threads(threads), gpu(gpu), function(function),
      b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(),
                                           &function.front())),
      positions(b, nest, gpu, function.front()), memory(b, positions),
      scalars(b, function.getLoc(), &gpu),
      result(*llvm::find_if(
          llvm::reverse(function.getArguments()),
          [](Value argument) { return isa<MemRefType>(argument.getType()); })) {
  for (const Buffer &buffer : nest.buffers) {
    if (buffer.isShared()) {
      int64_t stage = buffer.bytes() / elementBytes(buffer.element);
      Value tile = tiles[&buffer] =
          sharedMemory(stage * std::max<int64_t>(1, buffer.stages),
                       buffer.element, buffer.alignment());
      memory.layouts[tile] = {&buffer};
    } else if (buffer.isIndexed) {
      tiles[&buffer] = memref::AllocaOp::create(
          b, MemRefType::get({buffer.size()}, storageType(buffer.element)));
    }
  }
}

Value GpuEmission::sharedMemory(int64_t size, Type element, int64_t alignment) {
  auto space =
      gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup);
  Value tile = function.addWorkgroupAttribution(
      MemRefType::get({size}, storageType(element), AffineMap(), space),
      b.getLoc());
  if (alignment > 16)
    function.setWorkgroupAttributionAttr(
        function.getNumWorkgroupAttributions() - 1, "llvm.align",
        b.getI64IntegerAttr(alignment));
  return tile;
}

Value GpuEmission::sourceOf(const Statement &load) {
  return function.getArgument(
      cast<BlockArgument>(cast<LoadOp>(load.op).getSource()).getArgNumber());
}

Value GpuEmission::isLive(const Statement &statement, DigitSet digits) {
  Value live;
  for (const Loop *loop = statement.home; loop->parent; loop = loop->parent) {
    if (!digits.contains(loop->digit.digit))
      continue;
    // The last digit of an axis speaks for the earlier ones, and a serial loop
    // stops in time.
    digits = digits - DigitSet::of(loop->digit.digit.axis);
    if (!loop->is(Mapping::Serial))
      live = positions.both(live, positions.isLive(*loop));
  }
  return live;
}

Value GpuEmission::isDealt(const Statement &write) {
  Value guard = positions.isBelow(threads.replicaOf(write), 1);
  const Loop *outermost = write.home;
  if (!outermost->is(Mapping::Dealt))
    return guard;
  while (outermost->parent->isFlat())
    outermost = outermost->parent;
  return positions.both(
      guard,
      positions.isBelow(threads.pointOf(*outermost, positions[*outermost].slot),
                        outermost->size * outermost->below));
}

void GpuEmission::inScope(Operation *op, function_ref<void()> emit) {
  positions.enter(op);
  memory.enter();
  emit();
  memory.leave();
  positions.leave();
}

void GpuEmission::when(Value condition, function_ref<void()> emit) {
  if (!condition)
    return inScope(nullptr, emit);
  auto branch = scf::IfOp::create(b, condition);
  b.setInsertionPointToStart(branch.thenBlock());
  inScope(branch, emit);
  b.setInsertionPointAfter(branch);
}

void GpuEmission::barrier() {
  if (nest.groupMatrix)
    nvidia::publishShared(b);
  if (nest.producers)
    nvidia::syncThreads(b, threads.subgroups() * threads.subgroupSize);
  else
    gpu::BarrierOp::create(b);
}
