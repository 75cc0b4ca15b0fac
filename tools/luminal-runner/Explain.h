// Where each kernel came from, how it is scheduled, and how fast it is.

#ifndef LUMINAL_RUNNER_EXPLAIN_H
#define LUMINAL_RUNNER_EXPLAIN_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/Target.h"

namespace mlir::luminal::runner {

/// `seconds` has the measured time of each of `launched`. If it is empty, the
/// cost model's times are shown.
void explain(raw_ostream &out, ArrayRef<KernelOp> launchedAtLoad,
             ArrayRef<KernelOp> launched, ArrayRef<double> seconds,
             const Target &target);

} // namespace mlir::luminal::runner

#endif
