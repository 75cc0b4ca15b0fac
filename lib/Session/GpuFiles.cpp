#include "Luminal/Session/GpuFiles.h"

#include "Luminal/Session/Errors.h"
#include "Luminal/Target/GpuCode.h"
#include "Luminal/Target/LaunchPlan.h"
#include "Luminal/Target/MetalCode.h"
#include "Luminal/Target/SpirvCode.h"

namespace mlir::luminal::session {

LogicalResult checkFormat(Emit format, const Target &target) {
  using enum Emit;
  struct Formats {
    std::vector<Emit> own;
    StringRef advice;
  };
  const Formats byKind[] = {
      {{LLVM, Assembly}, "a CPU: use --emit=llvm, asm or mlir"},
      {{SPIRV, MSL}, "a GPU: use --emit=spirv, msl or mlir"},
      {{PTX, LLVM, Assembly}, "an NVIDIA GPU: use --emit=ptx, llvm or mlir"},
      {{HSACO, LLVM, Assembly},
       "an AMD GPU: use --emit=hsaco, asm, llvm or mlir"},
      {{}, "a plugin's device: use --emit=mlir or --save"}};
  const Formats &formats = byKind[llvm::to_underlying(kindOf(target))];
  if (format != MLIR && !llvm::is_contained(formats.own, format))
    return fail("'" + target.name + "' is " + formats.advice);
  if (format == MSL)
    if (llvm::Error error = checkSuitsMetal(target))
      return fail(toString(std::move(error)));
  return success(format != HSACO || succeeded(orFail(findLinker())));
}

/// The code of any format but MSL, and the name of its language.
static std::pair<FailureOr<std::string>, StringRef>
emitLibrary(const Executable &executable, const Target &target, Emit format,
            Location loc) {
  if (format == Emit::SPIRV)
    return {emitSpirvLibrary(executable, target, loc), "spirv"};
  if (format == Emit::LLVM)
    return {emitGpuLibrary(executable, target, GpuFormat::LLVM, loc), "llvm"};
  if (format == Emit::HSACO)
    return {emitGpuLibrary(executable, target, GpuFormat::CodeObject, loc),
            "hsaco"};
  return {emitGpuLibrary(executable, target, GpuFormat::Assembly, loc),
          kindOf(target) == TargetKind::Cuda ? "ptx" : "amdgcn"};
}

FailureOr<GpuFiles> generateGpuFiles(func::FuncOp function,
                                     const Target &target, Emit format) {
  FailureOr<Executable> executable = Compiler(target).compile(function);
  if (failed(executable))
    return failure();
  std::string code;
  LaunchPlan plan;
  if (format == Emit::MSL) {
    FailureOr<MetalLibrary> library =
        orFail(emitMetalLibrary(executable->plan));
    if (failed(library))
      return failure();
    code = std::move(library->source);
    plan = describeLaunchPlan(function, *executable, library->functions);
    plan.json["language"] = "msl";
    plan.json["compile_options"] = std::move(library->compileOptions);
  } else {
    auto [library, language] =
        emitLibrary(*executable, target, format, function.getLoc());
    if (failed(library))
      return failure();
    code = std::move(*library);
    plan = describeLaunchPlan(
        function, *executable,
        llvm::map_to_vector(executable->plan.kernels,
                            [](const auto &kernel) { return kernel.name; }),
        kindOf(target));
    plan.json["language"] = language;
  }
  plan.json["target"] = target.name;
  return GpuFiles{
      std::move(code),
      llvm::formatv("{0:2}\n", llvm::json::Value(std::move(plan.json))),
      std::move(plan.constants)};
}

} // namespace mlir::luminal::session
