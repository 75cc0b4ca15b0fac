// Kernels as machine code, which is mapped into this process if it can run it.

#include "Backend.h"
#include "CpuLinker.h"
#include "Generator.h"
#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Target/CpuCompiler.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

class CpuGenerator : public Generator {
public:
  explicit CpuGenerator(Target target) : target(std::move(target)) {}

  llvm::Error checkCanLink() override { return checkRunsOnHost(target); }

  void loadDialects(MLIRContext &context) const override {
    loadCpuTargetDialects(context);
  }

  FailureOr<KernelObject> build(ModuleOp module, KernelOp kernel,
                                StringRef name) const override {
    FailureOr<CpuKernel> lowered =
        appendCpuKernel(module, kernel, name, target);
    if (failed(lowered))
      return failure();
    FailureOr<std::string> code = emitKernelObject(module, name, target);
    if (failed(code))
      return failure();
    return KernelObject{{lowered->tasks, lowered->grain, lowered->scratchBytes},
                        *code};
  }

  llvm::Expected<runtime::Kernel> link(const KernelObject &object,
                                       const std::string &name) override {
    llvm::Expected<runtime::CpuImage> image = linkImage(object.code, name);
    if (!image)
      return image.takeError();
    runtime::Kernel kernel{
        name,
        nullptr,
        object.launch[0],
        object.launch[1],
        static_cast<size_t>(object.launch[2]),
        std::make_shared<runtime::CpuImage>(std::move(*image))};
    if (!runsHere)
      runsHere = !llvm::errorToBool(checkRunsOnHost(target));
    if (!*runsHere)
      return kernel;
    auto code = kernel.image->map();
    if (!code)
      return llvm::createStringError(Twine(code.error().message));
    kernel.code = std::move(*code);
    return kernel;
  }

private:
  Target target;
  std::optional<bool> runsHere;
};

} // namespace

std::unique_ptr<Generator>
mlir::luminal::createCpuGenerator(const Target &target) {
  return std::make_unique<CpuGenerator>(target);
}
