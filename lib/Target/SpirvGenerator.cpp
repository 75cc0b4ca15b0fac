// Kernels as SPIR-V, for Vulkan and for translation to Metal.

#include "Generator.h"
#include "Luminal/Conversion/GpuToSpirv.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Target/SpirvCode.h"

using namespace mlir;
using namespace mlir::luminal;

static FailureOr<std::string> emitBytes(ModuleOp module, const Target &target) {
  FailureOr<std::vector<uint32_t>> words = emitSpirv(module, target);
  if (failed(words))
    return failure();
  return std::string(reinterpret_cast<const char *>(words->data()),
                     words->size() * sizeof(uint32_t));
}

namespace {

class SpirvGenerator : public Generator {
public:
  explicit SpirvGenerator(Target target) : target(std::move(target)) {}

  void loadDialects(MLIRContext &context) const override {
    loadGpuKernelDialects(context);
    loadSpirvDialects(context);
  }

  FailureOr<KernelObject> build(ModuleOp module, KernelOp kernel,
                                StringRef name) const override {
    FailureOr<GpuKernel> lowered =
        appendGpuKernel(module, kernel, name, target);
    if (failed(lowered))
      return failure();
    FailureOr<std::string> code = emitBytes(module, target);
    if (failed(code))
      return failure();
    auto [x, y, z] = lowered->groups;
    return KernelObject{{x, y, z, lowered->threads, target.gpu->subgroupSize,
                         lowered->sharedBytes},
                        *code};
  }

  llvm::Expected<runtime::Kernel> link(const KernelObject &object,
                                       const std::string &name) override {
    auto number = [&](size_t i) {
      return static_cast<uint32_t>(object.launch[i]);
    };
    auto code = std::make_shared<runtime::SpirvKernel>(runtime::SpirvKernel{
        .words = std::vector<uint32_t>(object.code.size() / sizeof(uint32_t)),
        .groups = {number(0), number(1), number(2)},
        .threads = number(3),
        .subgroupSize = number(4),
        .sharedBytes = number(5)});
    std::memcpy(code->words.data(), object.code.data(),
                code->words.size() * sizeof(uint32_t));
    return runtime::Kernel{name, std::move(code)};
  }

private:
  Target target;
};

} // namespace

std::unique_ptr<Generator>
mlir::luminal::createSpirvGenerator(const Target &target) {
  return std::make_unique<SpirvGenerator>(target);
}

FailureOr<std::string>
mlir::luminal::emitSpirvLibrary(const Executable &executable,
                                const Target &target, Location loc) {
  SpirvGenerator(target).loadDialects(*loc.getContext());
  OwningOpRef<ModuleOp> module = lowerPlanToGpu(executable, target, loc);
  if (!module)
    return failure();
  return emitBytes(*module, target);
}
