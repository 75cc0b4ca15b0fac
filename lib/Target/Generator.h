// The part of `Compiler` that differs between kinds of devices.

#ifndef LUMINAL_LIB_TARGET_GENERATOR_H
#define LUMINAL_LIB_TARGET_GENERATOR_H

#include "KernelObject.h"
#include "Luminal/Target/Compiler.h"

namespace mlir::luminal {

class Generator {
public:
  virtual ~Generator() = default;
  /// Fails if `link` cannot work on this machine.
  virtual llvm::Error checkCanLink() { return llvm::Error::success(); }
  /// Loads what `build` needs, so that it can run on several threads.
  virtual void loadDialects(MLIRContext &context) const = 0;
  /// Generates the code of `kernel` in `module`, which is empty.
  virtual FailureOr<KernelObject> build(ModuleOp module, KernelOp kernel,
                                        StringRef name) const = 0;
  /// Puts what `build` gave, in any process, in the form that a driver takes.
  virtual llvm::Expected<runtime::Kernel> link(const KernelObject &object,
                                               const std::string &name) = 0;
};

std::unique_ptr<Generator> createCpuGenerator(const Target &target);
std::unique_ptr<Generator> createSpirvGenerator(const Target &target);
std::unique_ptr<Generator> createPtxGenerator(const Target &target);
std::unique_ptr<Generator> createPluginGenerator(const Target &target);

/// One `gpu.module` with all the kernels of a plan, under their names. Null
/// after an error.
OwningOpRef<ModuleOp> lowerPlanToGpu(const Executable &executable,
                                     const Target &target, Location loc);

} // namespace mlir::luminal

#endif
