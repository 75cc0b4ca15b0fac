// LLVM's part: optimisation and code generation.

#ifndef LUMINAL_LIB_TARGET_BACKEND_H
#define LUMINAL_LIB_TARGET_BACKEND_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Requirements.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CodeGen.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace mlir::luminal {

/// Makes LLVM's code generators available. It may be called many times.
void initializeBackend();

/// `pipeline` is written as for `opt`.
LogicalResult runLlvmPasses(llvm::Module &module, const std::string &pipeline,
                            llvm::TargetMachine &machine, Location loc);
FailureOr<std::string> generateCode(llvm::Module &module,
                                    llvm::TargetMachine &machine,
                                    llvm::CodeGenFileType type, Location loc);

/// Loads what the lowerings need, so that they can run on several threads.
void loadCpuTargetDialects(MLIRContext &context);

/// An object file that exports the vector-level function `name` of `module` as
/// a `runtime::CpuFunction` of that name. It consumes the module's contents.
FailureOr<std::string> emitKernelObject(ModuleOp module, StringRef name,
                                        const Target &target);

/// `requirementsOf` for a CPU.
llvm::Expected<runtime::Requirements> requirementsOfCpu(const Target &target);

} // namespace mlir::luminal

#endif
