#ifndef LUMINAL_LIB_TRANSFORMS_PARTITION_AXISNAMING_H
#define LUMINAL_LIB_TRANSFORMS_PARTITION_AXISNAMING_H

#include "Layouts.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::luminal {

struct NamedRegion {
  /// In no module, with no name, and with no argument marked constant.
  OwningOpRef<RegionOp> region;
  /// The tensors that its arguments stand for.
  SmallVector<Value> inputs;
};

/// Writes `ops`, which act on tensors, as terms that store `outputs`. An
/// operand from outside `ops` is an input, unless `isFree` says to copy its op.
/// Fails without a diagnostic if that takes more than `mostAxes` axes.
FailureOr<NamedRegion> nameAxes(ArrayRef<Operation *> ops,
                                ArrayRef<Value> outputs,
                                function_ref<bool(Operation *)> isFree,
                                const Layouts &layouts, unsigned mostAxes,
                                Value firstInput = {});

} // namespace mlir::luminal

#endif
