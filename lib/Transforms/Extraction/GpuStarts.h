#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_GPUSTARTS_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_GPUSTARTS_H

#include "Tuner.h"

namespace mlir::luminal {

/// `Tuner::starts` on a GPU. `plain` is kernel `number` without answers.
SmallVector<Tuner::Setting> findGpuStarts(const RegionGraph &graph,
                                          const ScheduledKernel &plain,
                                          unsigned number);

/// Those of them that have fragments.
SmallVector<Tuner::Setting> findFragmentStarts(const RegionGraph &graph,
                                               const Tiling::Needs &needs,
                                               unsigned number);

} // namespace mlir::luminal

#endif
