// Turns a function whose arguments have `?` dimensions into a bounded function,
// as docs/dynamic.md describes it.

#ifndef LUMINAL_CONVERSION_BOUNDDIMENSIONS_H
#define LUMINAL_CONVERSION_BOUNDDIMENSIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace mlir::luminal {

/// On an argument: the bound of all its `?`, or an array of bounds.
constexpr StringLiteral kBoundAttr = "luminal.bound";

using Extents = std::vector<int64_t>;
/// For each dimension, its least and its greatest size.
using SizeRanges = std::vector<std::pair<int64_t, int64_t>>;

/// The `?` of a function's arguments. Those that its ops need equal are one
/// dimension.
struct Dimensions {
  struct Dimension {
    /// That of its first axis.
    std::string name;
    std::optional<int64_t> bound;
  };
  struct Axis {
    unsigned argument, position;
    /// `x.1`.
    std::string name;
    /// Empty if an op needs the axis to have the size `fixed`.
    std::optional<unsigned> dimension;
    int64_t fixed = 0;
  };

  std::vector<Dimension> all;
  std::vector<Axis> axes;

  /// The size of each dimension in a call. `shapes` has one of the right rank
  /// for each argument with a `?`.
  llvm::Expected<Extents>
  measure(const std::map<unsigned, Extents> &shapes) const;
};

/// What one call of a bounded function needs besides its padded tensors.
struct LiveSizes {
  /// The values of the size arguments.
  Extents arguments;
  std::vector<Extents> results;
};

struct BoundedSignature {
  /// The size arguments follow the function's own, from this position.
  unsigned firstSize = 0;
  /// Takes each dimension's size, within its range. Fails if an op of the
  /// function is not defined for them.
  std::function<llvm::Expected<LiveSizes>(ArrayRef<int64_t>)> at;
};

bool hasDynamicArguments(func::FuncOp function);

/// `bounds` are like `x.1=512`, and override the attributes. The function may
/// hold no TOSA.
FailureOr<Dimensions> findDimensions(func::FuncOp function,
                                     ArrayRef<std::string> bounds);

/// From 1 to each bound. Fails if a dimension has none.
FailureOr<SizeRanges> declaredRanges(func::FuncOp function,
                                     const Dimensions &dimensions);

/// Makes every type static, for `--convert-linalg-to-luminal`. An op that must
/// ignore the padding gets the attribute `luminal.live`, which has for each of
/// its loops the position of a size argument, or -1.
FailureOr<BoundedSignature> boundFunction(func::FuncOp function,
                                          const Dimensions &dimensions,
                                          const SizeRanges &ranges);

} // namespace mlir::luminal

#endif
