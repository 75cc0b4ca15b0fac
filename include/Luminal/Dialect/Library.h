// The scalar library: each function of `luminal.call`, in the twelve
// operations.

#ifndef LUMINAL_DIALECT_LIBRARY_H
#define LUMINAL_DIALECT_LIBRARY_H

#include "Luminal/Dialect/Ops.h"

namespace mlir::luminal {

/// Builds the definition of `call` from the twelve operations, constants and
/// casts, on tensors or on terms. The description of `luminal-expand-calls`
/// says how exact each is. No definition needs f64 unless its operands have it.
Value expandCall(OpBuilder &builder, CallOp call);

} // namespace mlir::luminal

#endif
