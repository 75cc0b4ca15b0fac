// The dialect's types and constants in the runtime's terms.

#ifndef LUMINAL_DIALECT_HOSTTENSORS_H
#define LUMINAL_DIALECT_HOSTTENSORS_H

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Runtime/Tensor.h"

namespace mlir::luminal {

/// Null unless `type` is a static tensor of one of the dialect's elements.
std::optional<runtime::TensorType> tryRuntimeType(Type type);
/// The same for a type that is known to be one.
runtime::TensorType toRuntimeType(Type tensor);

/// The elements of a tensor constant, borrowed from its context if possible.
FailureOr<runtime::Tensor> toRuntimeTensor(ConstantOp constant);

} // namespace mlir::luminal

#endif
