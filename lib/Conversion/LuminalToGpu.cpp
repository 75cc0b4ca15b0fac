// A scheduled module as a gpu.module and functions that launch its kernels.

#include "Luminal/Conversion/LuminalToGpu.h"

#include "EntryPoints.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/TargetKind.h"
#include "TensorMapEncoding.h"

using namespace mlir;
using namespace mlir::luminal;

gpu::GPUModuleOp mlir::luminal::getOrCreateGpuModule(ModuleOp module) {
  if (auto present = module.getOps<gpu::GPUModuleOp>(); !present.empty())
    return *present.begin();
  auto b = OpBuilder::atBlockBegin(module.getBody());
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  b.getUnitAttr());
  return gpu::GPUModuleOp::create(b, module.getLoc(), "kernels");
}

FailureOr<GpuKernel> mlir::luminal::appendGpuKernel(ModuleOp module,
                                                    KernelOp kernel,
                                                    StringRef name,
                                                    const Target &target) {
  if (!kernel.getWorkgroup())
    return emitError(kernel.getLoc())
           << "this kernel is scheduled for a CPU, but '" << target.name
           << "' is a GPU";
  for (Type type :
       llvm::concat<Type>(kernel->getOperandTypes(), kernel->getResultTypes()))
    if (std::cmp_greater(toRuntimeType(type).bytes(), target.gpu->bufferBytes))
      return emitError(kernel.getLoc())
             << type << " is beyond the limit of " << target.gpu->bufferBytes
             << " bytes of '" << target.name << "'";
  auto b = OpBuilder::atBlockEnd(getOrCreateGpuModule(module).getBody());
  return lowerKernelToGpu(b, kernel, name, target);
}

static void emitLaunch(const GpuKernel &kernel, TargetKind kind, OpBuilder &b,
                       Location loc, SmallVector<Value> operands) {
  for (const runtime::TensorMap &map : kernel.maps)
    operands.push_back(
        encodeTensorMap(b, loc, kernel.function->getParentOfType<ModuleOp>(),
                        map, operands[map.operand]));
  Value sharedBytes;
  if (kind != TargetKind::Spirv)
    sharedBytes = arith::ConstantIntOp::create(b, loc, kernel.sharedBytes, 32);
  auto sizes = [&](std::array<int64_t, 3> along) {
    auto index = [&](int64_t size) -> Value {
      return arith::ConstantIndexOp::create(b, loc, size);
    };
    return gpu::KernelDim3{index(along[0]), index(along[1]), index(along[2])};
  };
  gpu::KernelDim3 groups = sizes(kernel.groups);
  gpu::KernelDim3 threads = sizes({kernel.threads, 1, 1});
  gpu::LaunchFuncOp::create(b, loc, kernel.function, groups, threads,
                            sharedBytes, operands);
}

LogicalResult mlir::luminal::convertToGpu(ModuleOp module,
                                          const Target &target) {
  auto lower = [&](ModuleOp output, KernelOp kernel,
                   StringRef name) -> FailureOr<Launcher> {
    FailureOr<GpuKernel> lowered =
        appendGpuKernel(output, kernel, name, target);
    if (failed(lowered))
      return failure();
    return Launcher{.emit =
                        std::bind_front(emitLaunch, *lowered, kindOf(target)),
                    .alignment = target.vectorBytes};
  };
  if (failed(convertToEntryPoints(module, lower)))
    return failure();
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  UnitAttr::get(module.getContext()));
  return success();
}
