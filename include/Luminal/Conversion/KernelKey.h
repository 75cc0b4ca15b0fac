#ifndef LUMINAL_CONVERSION_KERNELKEY_H
#define LUMINAL_CONVERSION_KERNELKEY_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

/// A hexadecimal hash of `salt` and of all that decides the kernel's code. It
/// is the same in every process, wherever the kernel stands.
std::string kernelKey(KernelOp kernel, StringRef salt = "");

} // namespace mlir::luminal

#endif
