// Kernels as the instructions that the device of a plugin compiles at load.

#include "Generator.h"
#include "Luminal/Conversion/KernelToInstructions.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

class PluginGenerator : public Generator {
public:
  explicit PluginGenerator(Target target) : target(std::move(target)) {}

  void loadDialects(MLIRContext &) const override {}

  FailureOr<KernelObject> build(ModuleOp, KernelOp kernel,
                                StringRef) const override {
    FailureOr<runtime::PluginKernel> lowered =
        lowerKernelToInstructions(kernel, target);
    if (failed(lowered))
      return failure();
    std::span bytes = std::as_bytes(std::span(lowered->instructions));
    return KernelObject{
        {}, {reinterpret_cast<const char *>(bytes.data()), bytes.size()}};
  }

  llvm::Expected<runtime::Kernel> link(const KernelObject &object,
                                       const std::string &name) override {
    auto code = std::make_shared<runtime::PluginKernel>();
    code->instructions.resize(object.code.size() / sizeof(LuminalInstruction));
    object.code.copy(reinterpret_cast<char *>(code->instructions.data()),
                     std::span(code->instructions).size_bytes());
    return runtime::Kernel{name, std::move(code)};
  }

private:
  Target target;
};

} // namespace

std::unique_ptr<Generator>
mlir::luminal::createPluginGenerator(const Target &target) {
  return std::make_unique<PluginGenerator>(target);
}
