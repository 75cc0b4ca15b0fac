// Which device runs the code of which target.

#ifndef LUMINAL_TARGET_PLACEMENT_H
#define LUMINAL_TARGET_PLACEMENT_H

#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Requirements.h"

namespace mlir::luminal {

struct Placement {
  Target target;
  /// It need not be present, nor able to run the target's code.
  std::string device;

  /// Either name may be empty, and then follows from the other. A device is its
  /// own target. A GPU that is only described has the device `cpu`, so that no
  /// other GPU is timed in its place. A device that is named must be present.
  static llvm::Expected<Placement>
  choose(llvm::StringRef target, llvm::StringRef device, int64_t threads);
};

/// Fails, naming what is missing, unless `device` can run `target`'s code.
llvm::Error checkRunsOn(const Target &target, llvm::StringRef device);

/// What a program file says of `target`. Fails for one that has no driver.
llvm::Expected<runtime::Requirements> requirementsOf(const Target &target);

} // namespace mlir::luminal

#endif
