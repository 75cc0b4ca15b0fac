// `dot` on vectors, in the integer instructions of x86.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOVECTOR_DOTPRODUCTS_H
#define LUMINAL_LIB_CONVERSION_KERNELTOVECTOR_DOTPRODUCTS_H

#include "Luminal/LoopNest/Dots.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::luminal {

/// `sums` plus `call` of `words`, in any form but `Bytes`. All are vectors of
/// 8 or 16 `i32`.
Value addDots(ImplicitLocOpBuilder &b, DotForm form, Operation *call,
              ValueRange words, Value sums);

/// The value of accumulators that hold two halves.
Value joinHalves(ImplicitLocOpBuilder &b, Value sums);

} // namespace mlir::luminal

#endif
