#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_KNOBS_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_KNOBS_H

#include "Picker.h"

namespace mlir::luminal {

/// See `Extractor::withKnobs`.
llvm::Expected<State> setKnobs(const RegionGraph &graph, State state,
                               const Choices &knobs);

} // namespace mlir::luminal

#endif
