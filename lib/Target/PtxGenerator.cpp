// Kernels as PTX, and the launches of AMD's, which have the same form.

#include "Generator.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Target/GpuCode.h"

using namespace mlir;
using namespace mlir::luminal;

/// Calls `visit` on each number of `map`, and on a list's length before its
/// entries. A number that it changes is kept.
template <typename Visitor>
static void visitNumbers(runtime::TensorMap &map, Visitor visit) {
  auto visitList = [&](auto &list) {
    size_t size = list.size();
    visit(size);
    list.resize(size);
    llvm::for_each(list, visit);
  };
  visit(map.operand);
  visit(map.offset);
  visit(map.elementBytes);
  visit(map.swizzleBytes);
  visitList(map.sizes);
  visitList(map.strides);
  visitList(map.box);
}

namespace {

/// An object's code is the numbers of its tensor maps, and then its PTX.
class PtxGenerator : public Generator {
public:
  explicit PtxGenerator(Target target) : target(std::move(target)) {}

  void loadDialects(MLIRContext &context) const override {
    loadGpuTargetDialects(context);
  }

  FailureOr<KernelObject> build(ModuleOp module, KernelOp kernel,
                                StringRef name) const override {
    FailureOr<GpuKernel> lowered =
        appendGpuKernel(module, kernel, name, target);
    if (failed(lowered))
      return failure();
    auto [x, y, z] = lowered->groups;
    KernelObject object{{x, y, z, lowered->threads, lowered->sharedBytes,
                         std::ssize(lowered->maps)}};
    for (runtime::TensorMap &map : lowered->maps)
      visitNumbers(map,
                   [&](auto n) { object.code += std::to_string(n) + " "; });
    // No driver loads AMD's kernels one by one. `emitGpuLibrary` has their
    // code.
    if (kindOf(target) == TargetKind::Rocm)
      return object;
    FailureOr<std::string> ptx =
        emitGpuCode(module, target, GpuFormat::Assembly);
    if (failed(ptx))
      return failure();
    object.code += *ptx;
    return object;
  }

  llvm::Expected<runtime::Kernel> link(const KernelObject &object,
                                       const std::string &name) override {
    auto number = [&](size_t i) {
      return static_cast<uint32_t>(object.launch[i]);
    };
    auto code = std::make_shared<runtime::CudaKernel>(runtime::CudaKernel{
        .groups = {number(0), number(1), number(2)},
        .threads = number(3),
        .sharedBytes = number(4),
        .maps = std::vector<runtime::TensorMap>(number(5))});
    StringRef rest = object.code;
    for (runtime::TensorMap &map : code->maps)
      visitNumbers(map, [&](auto &n) {
        rest.consumeInteger(10, n);
        rest.consume_front(" ");
      });
    code->ptx = rest;
    return runtime::Kernel{name, std::move(code)};
  }

private:
  Target target;
};

} // namespace

std::unique_ptr<Generator>
mlir::luminal::createPtxGenerator(const Target &target) {
  return std::make_unique<PtxGenerator>(target);
}

/// The very code that would run: the first module, and of each other what
/// follows its heading.
static std::string joinModules(ArrayRef<runtime::Kernel> kernels) {
  std::string text;
  for (const runtime::Kernel &kernel : kernels) {
    StringRef ptx =
        static_cast<const runtime::CudaKernel *>(kernel.code.get())->ptx;
    text += text.empty() ? ptx : ptx.split(".address_size 64\n").second;
  }
  return text;
}

FailureOr<std::string>
mlir::luminal::emitGpuLibrary(const Executable &executable,
                              const Target &target, GpuFormat format,
                              Location loc) {
  if (kindOf(target) == TargetKind::Cuda && format == GpuFormat::Assembly &&
      !executable.plan.kernels.empty())
    return joinModules(executable.plan.kernels);
  loadGpuTargetDialects(*loc.getContext());
  OwningOpRef<ModuleOp> module = lowerPlanToGpu(executable, target, loc);
  if (!module)
    return failure();
  return emitGpuCode(*module, target, format);
}
