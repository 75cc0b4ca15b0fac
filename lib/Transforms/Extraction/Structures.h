// The joint choices that decide which kernels a region has.

#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_STRUCTURES_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_STRUCTURES_H

#include "Tuner.h"

namespace mlir::luminal {

/// Settings of region-wide answers that exclude each other, such as the forms
/// of all reductions over one axis, each with the cuts that it makes needless.
/// All have the same keys, and the first is the program as it was written.
struct Structure {
  SmallVector<Tuner::Setting> alternatives;
};

/// Those that choose among the nodes of algebraic rules.
std::vector<Structure> findRewrites(const RegionGraph &graph);
/// Those and the single cuts, in the order in which to decide them.
std::vector<Structure> findStructures(const RegionGraph &graph);

} // namespace mlir::luminal

#endif
