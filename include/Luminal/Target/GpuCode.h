// A program's kernels for CUDA or ROCm as one file.

#ifndef LUMINAL_TARGET_GPUCODE_H
#define LUMINAL_TARGET_GPUCODE_H

#include "Luminal/Target/Compiler.h"

namespace mlir::luminal {

/// NVIDIA's assembly is PTX, and only AMD has code objects.
enum class GpuFormat : uint8_t { LLVM, Assembly, CodeObject };

/// Loads what `emitGpuCode` needs, so that it can run on several threads.
void loadGpuTargetDialects(MLIRContext &context);

/// The code of the one `gpu.module` in `module`, whose kernels it consumes.
FailureOr<std::string> emitGpuCode(ModuleOp module, const Target &target,
                                   GpuFormat format);

/// A module with an entry point for each of the plan's kernels, under that
/// kernel's name. `executable` was compiled for `target`.
FailureOr<std::string> emitGpuLibrary(const Executable &executable,
                                      const Target &target, GpuFormat format,
                                      Location loc);

/// The path of the `ld.lld` that links a code object.
llvm::Expected<std::string> findLinker();

} // namespace mlir::luminal

#endif
