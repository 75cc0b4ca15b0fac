#include "Backend.h"

#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Target/CpuCompiler.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;
using namespace mlir::luminal;

/// The code is already scheduled and vectorised, so this only cleans up. SROA
/// puts tiles in registers, once their memref descriptors are folded away.
static constexpr const char *kCleanup =
    "function(instsimplify,sroa<modify-cfg>,early-cse,"
    "instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,"
    "instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

void mlir::luminal::initializeBackend() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
}

LogicalResult mlir::luminal::runLlvmPasses(llvm::Module &module,
                                           const std::string &pipeline,
                                           llvm::TargetMachine &machine,
                                           Location loc) {
  // The C interface spares this file the pass builder's heavy headers.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  llvm::Error error = llvm::unwrap(
      LLVMRunPasses(llvm::wrap(&module), pipeline.c_str(),
                    reinterpret_cast<LLVMTargetMachineRef>(&machine), options));
  LLVMDisposePassBuilderOptions(options);
  if (error)
    return emitError(loc, toString(std::move(error)));
  return success();
}

FailureOr<std::string> mlir::luminal::generateCode(llvm::Module &module,
                                                   llvm::TargetMachine &machine,
                                                   llvm::CodeGenFileType type,
                                                   Location loc) {
  SmallString<0> code;
  llvm::raw_svector_ostream out(code);
  {
    // Text is complete only when its printer is destroyed.
    llvm::legacy::PassManager passes;
    if (machine.addPassesToEmitFile(passes, out, nullptr, type))
      return emitError(loc, "LLVM cannot write code for ")
             << machine.getTargetTriple().str();
    passes.run(module);
  }
  return std::string(code);
}

void mlir::luminal::loadCpuTargetDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerCpuTargetDialects(registry);
  context.appendDialectRegistry(registry);
  for (StringRef name : registry.getDialectNames())
    context.getOrLoadDialect(name);
}

/// Turns each `alloca T, N` into an `alloca [N x T]` in the entry block, which
/// is the only form that SROA splits.
static void normalizeAllocas(llvm::Function &function) {
  for (llvm::Instruction &instruction :
       llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *alloca = dyn_cast<llvm::AllocaInst>(&instruction);
    auto *count =
        alloca ? dyn_cast<llvm::ConstantInt>(alloca->getArraySize()) : nullptr;
    if (!count)
      continue;
    alloca->setAllocatedType(llvm::ArrayType::get(alloca->getAllocatedType(),
                                                  count->getZExtValue()));
    alloca->setOperand(0, llvm::ConstantInt::get(count->getType(), 1));
    if (!alloca->getParent()->isEntryBlock())
      alloca->moveBefore(function.getEntryBlock().begin());
  }
}

/// Hides from strength reduction how an innermost loop's addresses start. Where
/// it sees the outer loops in them, it gives each unrolled step a pointer of
/// its own, and a tall tile runs out of registers.
static void hideLoopStarts(llvm::Function &function) {
  for (llvm::BasicBlock &loop : function) {
    if (!llvm::is_contained(llvm::successors(&loop), &loop))
      continue;
    llvm::SmallDenseMap<llvm::Value *, llvm::Value *> hidden;
    for (llvm::Instruction &user : loop) {
      if (!isa<llvm::GetElementPtrInst, llvm::BinaryOperator>(user) ||
          !user.getType()->isIntOrPtrTy())
        continue;
      for (llvm::Use &use : user.operands()) {
        auto *start = dyn_cast<llvm::Instruction>(use.get());
        if (!start || start->getParent() == &loop ||
            isa<llvm::AllocaInst>(start))
          continue;
        llvm::Value *&opaque = hidden[start];
        if (!opaque)
          opaque = new llvm::FreezeInst(
              start, "", start->getParent()->getTerminator()->getIterator());
        use.set(opaque);
      }
    }
  }
}

/// Gives the kernel's name to a function that takes its buffers in an array.
static void addArrayEntry(llvm::Function &kernel) {
  llvm::IRBuilder<> b(kernel.getContext());
  auto *type = llvm::FunctionType::get(
      b.getVoidTy(),
      {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
  auto *entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage,
                                       "", kernel.getParent());
  entry->takeName(&kernel);
  kernel.setName(entry->getName() + ".body");
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<llvm::Value *> arguments;
  for (size_t i = 0; i + 3 < kernel.arg_size(); ++i)
    arguments.push_back(b.CreateLoad(
        b.getPtrTy(), b.CreateConstGEP1_64(b.getPtrTy(), entry->getArg(0), i)));
  arguments.append({entry->getArg(1), entry->getArg(2), entry->getArg(3)});
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

namespace {

/// One module on its way through LLVM. Each thread needs its own.
class Backend {
public:
  Backend(const Target &target, Location loc) : target(target), loc(loc) {}

  LogicalResult translate(ModuleOp source) {
    SmallVector<StringAttr> privateNames;
    for (auto function : source.getOps<func::FuncOp>())
      if (function.isPrivate() && !function.isDeclaration())
        privateNames.push_back(function.getSymNameAttr());
    auto passes = PassManager::on<ModuleOp>(source.getContext());
    passes.enableVerifier(false);
    buildVectorToLLVMPipeline(passes);
    if (failed(createMachine()) || failed(verify(source)) ||
        failed(passes.run(source)))
      return failure();
    module = translateModuleToLLVMIR(source, context, "luminal");
    if (!module)
      return failure();
    module->setTargetTriple(machine->getTargetTriple());
    module->setDataLayout(machine->createDataLayout());
    module->setPICLevel(llvm::PICLevel::BigPIC);
    for (StringAttr name : privateNames)
      module->getFunction(name)->setLinkage(llvm::Function::InternalLinkage);
    return success();
  }

  llvm::Module &getModule() { return *module; }

  LogicalResult optimize() {
    std::string bits = std::to_string(target.vectorBytes * 8);
    bool hasDots =
        llvm::any_of(*module, std::mem_fn(&llvm::Function::isTargetIntrinsic));
    for (llvm::Function &function : *module) {
      if (function.isDeclaration())
        continue;
      function.setDoesNotThrow();
      function.addFnAttr("target-cpu", target.processor);
      function.addFnAttr("target-features", target.features);
      function.addFnAttr("prefer-vector-width", bits);
      function.addFnAttr("min-legal-vector-width", bits);
      // Only with a frame pointer are spilled vectors aligned. Sums of integer
      // dot products lie inside sums of floats, which spill in the hot loop.
      if (hasDots)
        function.addFnAttr("frame-pointer", "all");
      normalizeAllocas(function);
    }
    if (failed(runLlvmPasses(*module, kCleanup, *machine, loc)))
      return failure();
    for (llvm::Function &function : *module)
      hideLoopStarts(function);
    return success();
  }

  FailureOr<std::string> generate(llvm::CodeGenFileType type) {
    return generateCode(*module, *machine, type, loc);
  }

private:
  LogicalResult createMachine() {
    initializeBackend();
    llvm::Triple triple(target.triple);
    std::string error;
    const llvm::Target *generator =
        llvm::TargetRegistry::lookupTarget(triple, error);
    if (!generator)
      return emitError(loc, error);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(generator->createTargetMachine(
        triple, target.processor, target.features, options, llvm::Reloc::PIC_,
        llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
    // LLVM would abort without these.
    if (!machine->getMCSubtargetInfo()->checkFeatures(
            triple.isX86() ? "+64bit,+sse2" : "+neon"))
      return emitError(loc, "the target's features must include ")
             << (triple.isX86() ? "64bit and sse2" : "neon");
    return success();
  }

  const Target &target;
  Location loc;
  llvm::LLVMContext context;
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::Module> module;
};

} // namespace

FailureOr<std::string> mlir::luminal::emitKernelObject(ModuleOp module,
                                                       StringRef name,
                                                       const Target &target) {
  Backend backend(target, module.getLoc());
  if (failed(backend.translate(module)))
    return failure();
  addArrayEntry(*backend.getModule().getFunction(name));
  if (failed(backend.optimize()))
    return failure();
  return backend.generate(llvm::CodeGenFileType::ObjectFile);
}

FailureOr<std::string> mlir::luminal::emitCpuCode(ModuleOp module,
                                                  const Target &target,
                                                  CodeFormat format) {
  loadCpuTargetDialects(*module.getContext());
  Backend backend(target, module.getLoc());
  if (failed(convertToVector(module, target)) ||
      failed(backend.translate(module)) || failed(backend.optimize()))
    return failure();
  if (format == CodeFormat::Assembly)
    return backend.generate(llvm::CodeGenFileType::AssemblyFile);
  std::string text;
  llvm::raw_string_ostream(text) << backend.getModule();
  return text;
}
