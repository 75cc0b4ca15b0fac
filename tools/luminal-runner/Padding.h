// The sizes of one run of a function with `?` dimensions.

#ifndef LUMINAL_RUNNER_PADDING_H
#define LUMINAL_RUNNER_PADDING_H

#include "Luminal/Conversion/BoundDimensions.h"
#include "Luminal/Runtime/Tensor.h"
#include "Luminal/Session/Options.h"

namespace mlir::luminal::session {

struct Padding {
  /// Reads the inputs that have a `?`, and gives the ranges to compile for.
  /// Without inputs, each dimension has the size of its bound.
  FailureOr<SizeRanges> measure(const Options &options, func::FuncOp function,
                                const Dimensions &dimensions);

  /// Of each dimension.
  Extents sizes;
  /// The inputs that were read, by argument. A pipe cannot be read twice.
  std::map<unsigned, runtime::Tensor> inputs;
};

/// `tensor` cut to `shape`, or padded to it with zeros.
FailureOr<runtime::Tensor> resize(const runtime::Tensor &tensor,
                                  const Extents &shape);

} // namespace mlir::luminal::session

#endif
