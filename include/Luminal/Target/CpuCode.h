// From the vector level to LLVM, as IR and as text.

#ifndef LUMINAL_TARGET_CPUCODE_H
#define LUMINAL_TARGET_CPUCODE_H

#include "Luminal/Dialect/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {

/// Adds to a module's pass manager the way from `convert-luminal-to-vector` to
/// the LLVM dialect. Memrefs become plain pointers.
void buildVectorToLLVMPipeline(OpPassManager &passes);

/// Its first pass: calls of the C library in place of the math ops that LLVM
/// has no instruction for.
std::unique_ptr<Pass> createCallLibmPass();

enum class CodeFormat : uint8_t { LLVM, Assembly };

/// The whole of a scheduled module as one file, with the C entry points that
/// `convert-luminal-to-vector` describes. It consumes the module's contents.
FailureOr<std::string> emitCpuCode(ModuleOp module, const Target &target,
                                   CodeFormat format);

} // namespace mlir::luminal

#endif
