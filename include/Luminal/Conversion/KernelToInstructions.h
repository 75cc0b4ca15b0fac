// A kernel as scalar instructions of the twelve operations, for the device of a
// plugin.

#ifndef LUMINAL_CONVERSION_KERNELTOINSTRUCTIONS_H
#define LUMINAL_CONVERSION_KERNELTOINSTRUCTIONS_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Runtime/Plugin.h"

namespace mlir::luminal {

/// It keeps the schedule's loops and tiles, and opens every `luminal.call`.
/// Failures are diagnostics.
FailureOr<runtime::PluginKernel>
lowerKernelToInstructions(KernelOp kernel, const Target &target);

} // namespace mlir::luminal

#endif
