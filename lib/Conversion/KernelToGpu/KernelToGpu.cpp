// A kernel's signature and launch.

#include "Luminal/Conversion/KernelToGpu.h"

#include "BulkCopies.h"
#include "Nvidia.h"
#include "Walk.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;

/// How many workgroups are launched. Persistent ones must fit at once, whatever
/// registers they turn out to need.
static int64_t countLaunched(const LoopNest &nest, const Target &target,
                             const Gpu &gpu, int64_t threads) {
  if (!nest.persistent)
    return countGroups(nest);
  int64_t resident =
      std::min({gpu.coreGroups, gpu.coreSharedBytes / (nest.sharedBytes + 1024),
                gpu.coreRegisters / (threads * target.vectorRegisters)});
  return std::min(countGroups(nest),
                  target.cores * std::max<int64_t>(1, resident));
}

/// The smallest grid inside `limits` that has at least `groups` workgroups.
static std::array<int64_t, 3> gridFor(int64_t groups,
                                      std::array<int64_t, 3> limits) {
  using llvm::divideCeilSigned;
  int64_t rows = divideCeilSigned(groups, limits[0]),
          z = divideCeilSigned(rows, limits[1]);
  int64_t y = divideCeilSigned(rows, z);
  return {divideCeilSigned(groups, y * z), y, z};
}

void mlir::luminal::loadGpuKernelDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, gpu::GPUDialect, math::MathDialect,
                      memref::MemRefDialect, scf::SCFDialect,
                      vector::VectorDialect>();
  nvidia::loadDialects(context);
}

FailureOr<GpuKernel> mlir::luminal::lowerKernelToGpu(OpBuilder &builder,
                                                     KernelOp kernel,
                                                     StringRef name,
                                                     const Target &target) {
  if (!target.gpu)
    return kernel.emitOpError("cannot be lowered to the gpu dialect for ")
           << target.name << ", which is no GPU";
  LoopNest nest;
  if (failed(nest.build(kernel, target)) || !nest.threads)
    return nest.culprit->emitOpError(nest.problem);
  const Threads &threads = *nest.threads;
  loadGpuKernelDialects(*builder.getContext());

  SmallVector<Type> types(kernel.getBody()->getArgumentTypes());
  types.push_back(kernel.getType());
  for (Type &type : types) {
    auto tensor = cast<RankedTensorType>(type);
    type = MemRefType::get({tensor.getNumElements()},
                           storageType(tensor.getElementType()));
  }
  auto maps = describeTensors(nest);
  types.append(maps.size(), nvidia::tensorMapType(builder.getContext()));
  int64_t count = (threads.subgroups() + nest.producers) * threads.subgroupSize;
  GpuKernel lowered{gpu::GPUFuncOp::create(builder, kernel.getLoc(), name,
                                           builder.getFunctionType(types, {})),
                    gridFor(countLaunched(nest, target, *target.gpu, count),
                            target.gpu->gridGroups),
                    count, nest.sharedBytes, std::move(maps)};
  gpu::GPUFuncOp function = lowered.function;
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function.setKnownBlockSize(
      ArrayRef<int32_t>{static_cast<int32_t>(lowered.threads), 1, 1});
  function.setKnownGridSize(llvm::to_vector_of<int32_t>(lowered.groups));

  // Where shared memory admits so few workgroups, sparing registers gains
  // nothing.
  if (nest.hasFragments && target.gpu->coreSharedBytes /
                                   (nest.sharedBytes + 1024) * count *
                                   target.vectorRegisters <=
                               target.gpu->coreRegisters)
    nvidia::allowAllRegisters(function);

  GpuEmission state(nest, threads, *target.gpu, function);
  if (failed(GpuWalk(state).run(lowered.groups))) {
    function.erase();
    return kernel.emitOpError("unrolls to more than ")
           << kMostStatements << " statements";
  }
  auto end = OpBuilder::atBlockEnd(&function.front());
  gpu::ReturnOp::create(end, kernel.getLoc());
  return lowered;
}
