// A GPU program's launch plan, for an app that has no part of Luminal.

#ifndef LUMINAL_TARGET_LAUNCHPLAN_H
#define LUMINAL_TARGET_LAUNCHPLAN_H

#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Target/Compiler.h"
#include "llvm/Support/JSON.h"

namespace mlir::luminal {

struct LaunchPlan {
  /// As docs/runner.md describes it, but for what depends on the language.
  llvm::json::Object json;
  /// The bytes of the constants whose `source` is `file`.
  std::string constants;
};

/// `executable` is `function` compiled for a GPU of that `kind`. `functions`
/// has the name of each of its kernels in the emitted code.
LaunchPlan describeLaunchPlan(func::FuncOp function,
                              const Executable &executable,
                              ArrayRef<std::string> functions,
                              TargetKind kind = TargetKind::Spirv);

} // namespace mlir::luminal

#endif
