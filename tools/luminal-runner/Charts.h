// The HTML report's figures, as SVG. They hold only numbers and our own words.

#ifndef LUMINAL_RUNNER_CHARTS_H
#define LUMINAL_RUNNER_CHARTS_H

#include "Explain.h"
#include "Luminal/Search/Search.h"

namespace mlir::luminal::runner {

/// Each launched kernel's share of the run and of its hardware limit.
void drawLimits(raw_ostream &out, ArrayRef<KernelExplanation> kernels);

/// The best time against search time. `history` must not be empty.
void drawHistory(raw_ostream &out, ArrayRef<Improvement> history);

} // namespace mlir::luminal::runner

#endif
