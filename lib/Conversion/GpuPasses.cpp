// The passes from scheduled kernels to the gpu dialect, and on to SPIR-V, NVVM
// and ROCDL.

#include "Luminal/Conversion/GpuToLlvm.h"
#include "Luminal/Conversion/GpuToSpirv.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/TargetKind.h"

namespace mlir::luminal {
#define GEN_PASS_DEF_CONVERTLUMINALTOGPU
#define GEN_PASS_DEF_CONVERTLUMINALGPUTOSPIRV
#define GEN_PASS_DEF_CONVERTLUMINALGPUTONVVM
#define GEN_PASS_DEF_CONVERTLUMINALGPUTOROCDL
#include "Luminal/Conversion/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;

static FailureOr<Target> lookUpGpu(StringRef name, Location loc) {
  llvm::Expected<Target> target = Target::lookup(name);
  if (!target)
    return emitError(loc, toString(target.takeError()));
  if (!target->gpu)
    return emitError(loc) << "target '" << name << "' is no GPU";
  return std::move(*target);
}

static FailureOr<Target> lookUpGpu(StringRef name, TargetKind kind,
                                   Location loc) {
  FailureOr<Target> target = lookUpGpu(name, loc);
  if (failed(target) || kindOf(*target) == kind)
    return target;
  constexpr std::array<StringLiteral, 4> kDialects = {"", "spirv", "nvvm",
                                                      "rocdl"};
  return emitError(loc) << "target '" << name << "' takes "
                        << kDialects[llvm::to_underlying(kindOf(*target))]
                        << ", not " << kDialects[llvm::to_underlying(kind)];
}

namespace {

/// A pass may not load a dialect while it runs.
template <typename Base, void (*load)(MLIRContext &)>
struct LoadingPass : Base {
  using Base::Base;
  LogicalResult initialize(MLIRContext *context) override {
    load(*context);
    return success();
  }
};

struct ConvertLuminalToGpuPass
    : LoadingPass<
          mlir::luminal::impl::ConvertLuminalToGpuBase<ConvertLuminalToGpuPass>,
          loadGpuKernelDialects> {
  using LoadingPass::LoadingPass;

  void runOnOperation() override {
    FailureOr<Target> gpu = lookUpGpu(target, getOperation().getLoc());
    if (failed(gpu) || failed(convertToGpu(getOperation(), *gpu)))
      signalPassFailure();
  }
};

struct ConvertLuminalGpuToSpirvPass
    : LoadingPass<mlir::luminal::impl::ConvertLuminalGpuToSpirvBase<
                      ConvertLuminalGpuToSpirvPass>,
                  loadSpirvDialects> {
  using LoadingPass::LoadingPass;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OwningOpRef<ModuleOp> copy = ModuleOp::create(module.getLoc());
    for (auto kernels : module.getOps<gpu::GPUModuleOp>())
      copy->push_back(kernels.clone());
    FailureOr<Target> gpu =
        lookUpGpu(target, TargetKind::Spirv, module.getLoc());
    if (failed(gpu) || failed(convertGpuToSpirv(*copy, *gpu)))
      return signalPassFailure();
    module.getBody()->getOperations().splice(module.getBody()->end(),
                                             copy->getBody()->getOperations());
  }
};

template <typename Base, TargetKind kind>
struct GpuToLlvmPass : LoadingPass<Base, loadGpuLlvmDialects> {
  using LoadingPass<Base, loadGpuLlvmDialects>::LoadingPass;

  void runOnOperation() override {
    ModuleOp module = this->getOperation();
    FailureOr<Target> gpu = lookUpGpu(this->target, kind, module.getLoc());
    if (failed(gpu) || failed(convertGpuToLlvm(module, *gpu)))
      this->signalPassFailure();
  }
};

struct ConvertLuminalGpuToNvvmPass
    : GpuToLlvmPass<mlir::luminal::impl::ConvertLuminalGpuToNvvmBase<
                        ConvertLuminalGpuToNvvmPass>,
                    TargetKind::Cuda> {
  using GpuToLlvmPass::GpuToLlvmPass;
};

struct ConvertLuminalGpuToRocdlPass
    : GpuToLlvmPass<mlir::luminal::impl::ConvertLuminalGpuToRocdlBase<
                        ConvertLuminalGpuToRocdlPass>,
                    TargetKind::Rocm> {
  using GpuToLlvmPass::GpuToLlvmPass;
};

} // namespace
