// LLVM's part for a GPU.

#include "Luminal/Target/GpuCode.h"

#include "Backend.h"
#include "Luminal/Conversion/GpuToLlvm.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/OS.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::luminal;

/// The code is already scheduled, and a GPU's code generator optimises
/// addresses itself, so this only cleans up.
static constexpr const char *kCleanup =
    "function(early-cse,sroa<modify-cfg>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(loop-rotate,licm),early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,simplifycfg)";
/// It finds the hidden arguments that a kernel can do without.
static constexpr const char *kAmdCleanup = ",amdgpu-attributor";

void mlir::luminal::loadGpuTargetDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
  context.appendDialectRegistry(registry);
  loadGpuKernelDialects(context);
  loadGpuLlvmDialects(context);
}

llvm::Expected<std::string> mlir::luminal::findLinker() {
  for (llvm::ErrorOr<std::string> path :
       {llvm::sys::findProgramByName("ld.lld", {LUMINAL_LLVM_TOOLS}),
        llvm::sys::findProgramByName("ld.lld-22"),
        llvm::sys::findProgramByName("ld.lld")})
    if (path)
      return *path;
  return llvm::createStringError(
      "a code object needs ld.lld, which is neither in " LUMINAL_LLVM_TOOLS
      " nor on the PATH");
}

/// A code object is a shared library.
static FailureOr<std::string> linkCodeObject(StringRef object, Location loc) {
  llvm::Expected<std::string> linker = findLinker();
  if (!linker)
    return emitError(loc, toString(linker.takeError()));
  std::array<SmallString<128>, 3> paths;
  std::array<llvm::FileRemover, 3> removers;
  for (auto [path, remover] : llvm::zip(paths, removers)) {
    if (std::error_code error =
            llvm::sys::fs::createTemporaryFile("luminal", "", path))
      return emitError(loc, "cannot make a temporary file: ")
             << error.message();
    remover.setFile(path);
  }
  auto &[input, output, log] = paths;
  if (runtime::Status written =
          runtime::os::writeFileAtomically(std::string(input), object);
      !written)
    return emitError(loc, written.error().message);
  std::string fault;
  int status = llvm::sys::ExecuteAndWait(
      *linker, {"ld.lld", "-shared", "--no-undefined", input, "-o", output},
      std::nullopt, {StringRef(), log.str(), log.str()}, 0, 0, &fault);
  auto file = runtime::os::mapFile(std::string(status ? log : output));
  if (!file)
    return emitError(loc, file.error().message);
  if (status)
    return emitError(loc) << *linker << " failed: " << fault
                          << StringRef(file->text()).trim();
  return std::string(file->text());
}

static std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target,
                                                          Location loc) {
  initializeBackend();
  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *generator =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!generator) {
    emitError(loc) << "this LLVM cannot write code for " << target.triple;
    return nullptr;
  }
  // In PTX this marks each sum and product as rounded, so ptxas fuses none.
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  std::string features =
      triple.isNVPTX()
          ? "+ptx" + std::to_string(ptxVersion(target))
          : "+wavefrontsize" + std::to_string(target.gpu->subgroupSize);
  return std::unique_ptr<llvm::TargetMachine>(generator->createTargetMachine(
      triple, target.processor, features, options, std::nullopt, std::nullopt,
      llvm::CodeGenOptLevel::Default));
}

static void markFunctions(llvm::Module &module) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.setConvergent();
    // MLIR cannot say that the lanes of a subgroup run its assembly together.
    for (llvm::Instruction &instruction : llvm::instructions(function))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction);
          call && call->isInlineAsm())
        call->setConvergent();
  }
}

/// Without a handler, LLVM ends the process at an error.
static void noteError(const llvm::DiagnosticInfo *info, void *errors) {
  if (info->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream out(*static_cast<std::string *>(errors));
  llvm::DiagnosticPrinterRawOStream printer(out);
  info->print(printer);
}

FailureOr<std::string> mlir::luminal::emitGpuCode(ModuleOp source,
                                                  const Target &target,
                                                  GpuFormat format) {
  Location loc = source.getLoc();
  gpu::GPUModuleOp kernels = getOrCreateGpuModule(source);
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target, loc);
  if (!machine || failed(verify(source)) ||
      failed(convertGpuToLlvm(source, target)))
    return failure();
  std::string errors;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(noteError, &errors);
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "luminal");
  if (!module)
    return failure();
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  markFunctions(*module);
  std::string cleanup = kCleanup;
  if (kindOf(target) == TargetKind::Rocm) {
    cleanup += kAmdCleanup;
    // ROCm reads version 5 from 5.3 on.
    module->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version",
                          500);
  }
  if (failed(runLlvmPasses(*module, cleanup, *machine, loc)))
    return failure();
  if (format == GpuFormat::LLVM) {
    std::string text;
    llvm::raw_string_ostream(text) << *module;
    return text;
  }
  bool isObject = format == GpuFormat::CodeObject;
  FailureOr<std::string> code =
      generateCode(*module, *machine,
                   isObject ? llvm::CodeGenFileType::ObjectFile
                            : llvm::CodeGenFileType::AssemblyFile,
                   loc);
  if (!errors.empty())
    return emitError(loc, "LLVM cannot compile this kernel: ") << errors;
  return succeeded(code) && isObject ? linkCodeObject(*code, loc) : code;
}
