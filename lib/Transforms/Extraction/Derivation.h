#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_DERIVATION_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_DERIVATION_H

#include "Luminal/Transforms/DerivationStep.h"
#include "Program.h"

namespace mlir::luminal {

/// The rewrites that lead from the program as it was written to the terms of
/// `kernel`, which is one of `program`, in the order of their stages.
std::vector<DerivationStep> derive(const RegionGraph &graph,
                                   const Program &program,
                                   const ScheduledKernel &kernel);

} // namespace mlir::luminal

#endif
