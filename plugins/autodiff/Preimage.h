// Solves an index map for its position.

#ifndef LUMINAL_PLUGINS_AUTODIFF_PREIMAGE_H
#define LUMINAL_PLUGINS_AUTODIFF_PREIMAGE_H

#include "Tensor.h"

namespace mlir::luminal::autodiff {

/// The positions that a map sends to a point. The variables are the point's
/// coordinates and then some free ones. Each such position is `subscripts` at
/// exactly one value of the free variables for which `conditions` hold.
struct Preimage {
  SmallVector<int64_t> extents;
  SmallVector<Index> subscripts;
  /// These do not test that the subscripts lie in the domain.
  SmallVector<Condition> conditions;
};

/// `map` takes positions in `domain`, and the points lie in `range`. Neither is
/// empty. A reshape or a slice needs no free variable, and a window needs one.
Preimage findPreimage(ArrayRef<Index> map, ArrayRef<int64_t> domain,
                      ArrayRef<int64_t> range);

} // namespace mlir::luminal::autodiff

#endif
