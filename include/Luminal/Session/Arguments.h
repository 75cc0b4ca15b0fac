// A function's arguments: their names, and the parameters among them.

#ifndef LUMINAL_SESSION_ARGUMENTS_H
#define LUMINAL_SESSION_ARGUMENTS_H

#include "Luminal/Runtime/TensorFiles.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::session {

/// A value for each argument that has one yet.
using Arguments = std::vector<std::optional<runtime::Tensor>>;

/// The names that an argument goes by, the most deliberate first.
SmallVector<StringRef> namesOf(func::FuncOp function, unsigned position);

/// `argument 1 ('x') of @main`.
std::string describeArgument(func::FuncOp function, unsigned position);

/// Fails unless the runtime has each type of the signature.
LogicalResult checkTypes(func::FuncOp function);

/// Finds the arguments that have the name of one of `tensors`, and marks them
/// as parameters. Errors call the tensors `origin`.
FailureOr<Arguments> bindParameters(func::FuncOp function,
                                    const runtime::NamedTensors &tensors,
                                    const std::string &origin);

/// `checkTypes`, and `bindParameters` with the safetensors at `path` unless
/// that is empty.
FailureOr<Arguments> bindParameterFile(func::FuncOp function,
                                       const std::string &path);

/// The values of the arguments that are marked as parameters, in order. Fails
/// if one has none.
FailureOr<std::vector<runtime::Tensor>>
collectParameters(func::FuncOp function, const Arguments &arguments);

} // namespace mlir::luminal::session

#endif
