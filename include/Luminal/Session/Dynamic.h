// Which variant of a function with `?` dimensions a session compiles.

#ifndef LUMINAL_SESSION_DYNAMIC_H
#define LUMINAL_SESSION_DYNAMIC_H

#include "Luminal/Conversion/BoundDimensions.h"
#include "Luminal/Runtime/TensorFiles.h"

namespace mlir::luminal::session {

/// The positions of the arguments that are not parameters, before the import.
/// Fails if `parameters` has a tensor for one with a `?`.
FailureOr<std::vector<unsigned>>
findInputs(func::FuncOp function, const runtime::NamedTensors &parameters);

/// The ranges of the variant that takes `sizes`. python/luminal/variants.py
/// chooses the same, so that the two share the cache.
SizeRanges variantFor(const Dimensions &dimensions, ArrayRef<int64_t> sizes);

} // namespace mlir::luminal::session

#endif
