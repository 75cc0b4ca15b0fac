// The HTML report's figures, as SVG. They hold only numbers and our own words.

#ifndef LUMINAL_SESSION_CHARTS_H
#define LUMINAL_SESSION_CHARTS_H

#include "Luminal/Search/Search.h"
#include "Luminal/Session/Explain.h"

namespace mlir::luminal::session {

/// Each launched kernel's share of the run and of its hardware limit.
void drawLimits(raw_ostream &out, ArrayRef<KernelExplanation> kernels);

/// The best time against search time. `history` must not be empty.
void drawHistory(raw_ostream &out, ArrayRef<Improvement> history);

} // namespace mlir::luminal::session

#endif
