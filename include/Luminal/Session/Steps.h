// A kernel's derivation: its rewrites, then the choices in its schedule.

#ifndef LUMINAL_SESSION_STEPS_H
#define LUMINAL_SESSION_STEPS_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal::session {

struct Step {
  std::string rule;
  std::vector<std::string> lines;
};

/// `numbers` has the number by which each kernel is shown.
std::vector<Step> stepsOf(KernelOp kernel,
                          const DenseMap<Operation *, size_t> &numbers);

} // namespace mlir::luminal::session

#endif
