#include "Luminal/Target/ArenaBytes.h"

#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Tensor.h"
#include "Luminal/Transforms/BufferPlan.h"

using namespace mlir;
using namespace mlir::luminal;

static FailureOr<int64_t> countScratchBytes(ArrayRef<KernelOp> kernels,
                                            const Target &target) {
  int64_t bytes = 0;
  if (kindOf(target) == TargetKind::Plugin)
    return bytes;
  if (target.gpu && !kernels.empty())
    loadGpuKernelDialects(*KernelOp(kernels.front()).getContext());

  for (KernelOp kernel : SetVector<KernelOp>(llvm::from_range, kernels)) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
    if (target.gpu) {
      if (failed(appendGpuKernel(*module, kernel, "kernel", target)))
        return failure();
      continue;
    }
    FailureOr<CpuKernel> lowered =
        appendCpuKernel(*module, kernel, "kernel", target);
    if (failed(lowered))
      return failure();
    int64_t users = lowered->tasks > lowered->grain ? target.cores : 1;
    int64_t each = llvm::alignToPowerOf2(lowered->scratchBytes,
                                         ::luminal::runtime::kAlignment);
    bytes = std::max(bytes, users * each);
  }
  return bytes;
}

FailureOr<int64_t> mlir::luminal::countArenaBytes(func::FuncOp function,
                                                  const Target &target) {
  SymbolTableCollection symbols;
  FailureOr<BufferPlan> plan = planBuffers(function, symbols);
  if (failed(plan))
    return failure();
  SmallVector<KernelOp> kernels;
  for (const PlannedLaunch &launch : plan->launches)
    kernels.push_back(launch.kernel);
  FailureOr<int64_t> scratch = countScratchBytes(kernels, target);
  if (failed(scratch))
    return failure();
  return plan->arenaBytes + *scratch;
}
