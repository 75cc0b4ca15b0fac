// Scatters, sorts and scans, which several frontends spell in their own ways.

#ifndef LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_INDEXED_H
#define LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_INDEXED_H

#include "Importer.h"

namespace mlir::luminal::importing {

/// A region as a function of scalars with one result, applied at each element.
struct ScalarFunction {
  FailureOr<Array> operator()(ArrayRef<Array> arguments) const;
  /// Like a call, for a region that must give `i1`.
  FailureOr<Array> holds(ArrayRef<Array> arguments) const;
  /// Like a call, for a region that gives a new value for the element `old`.
  FailureOr<Array> update(const Array &old, const Array &other) const;

  Importer &importer;
  Region &region;
  /// Whether `update` passes the old element second.
  bool oldIsLast = false;
};

/// Windows of `updates`, each combined into `dest` at a computed position.
/// Elements that fall outside are dropped.
struct Scatter {
  Array dest;
  Array updates;
  /// The dimension of `dest` that each dimension of `updates` runs along. It is
  /// -1 for the dimensions that tell the windows apart.
  SmallVector<int64_t> along;
  /// Where the window at the given coordinates starts, in each dimension.
  std::function<Arrays(ArrayRef<Array>)> starts;
  bool windowsAreDisjoint = false;
};

Results convertScatter(Operation *op, const Scatter &scatter,
                       const ScalarFunction &combine);

/// `inputs` in a stable order along `dim`. `compare` takes two elements of each
/// input in turn. If `strict` it means "less", and otherwise "less or equal".
Results convertSort(Operation *op, ArrayRef<Array> inputs, int64_t dim,
                    const ScalarFunction &compare, bool strict);

/// Each prefix of `input` along `dim`, combined by an associative function.
FailureOr<Array> convertScan(Array input, unsigned dim,
                             const ScalarFunction &combine);

} // namespace mlir::luminal::importing

#endif
