// The reference interpreter, which defines the right answer.

#ifndef LUMINAL_DIALECT_REFERENCE_H
#define LUMINAL_DIALECT_REFERENCE_H

#include "Luminal/Runtime/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <vector>

namespace mlir::luminal {

/// The results of `function`, whose body holds luminal ops on tensors. Floats
/// are computed in f64, and rounded only by casts and as results. Fails with a
/// diagnostic on any other op, on arguments that do not fit the signature, and
/// when memory runs out.
FailureOr<std::vector<::luminal::runtime::Tensor>>
runReference(func::FuncOp function,
             ArrayRef<::luminal::runtime::Tensor> arguments);

} // namespace mlir::luminal

#endif
