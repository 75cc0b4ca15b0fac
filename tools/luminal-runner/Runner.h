#ifndef LUMINAL_RUNNER_RUNNER_H
#define LUMINAL_RUNNER_RUNNER_H

#include "Luminal/Session/Options.h"

namespace mlir::luminal::session {

/// Does all that the options ask. A failure has printed its reason.
LogicalResult execute(const Options &options);

} // namespace mlir::luminal::session

#endif
