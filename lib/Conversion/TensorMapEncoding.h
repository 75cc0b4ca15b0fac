// The host's code that makes a tensor map.

#ifndef LUMINAL_LIB_CONVERSION_TENSORMAPENCODING_H
#define LUMINAL_LIB_CONVERSION_TENSORMAPENCODING_H

#include "Luminal/Runtime/Driver.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::luminal {

/// Calls the CUDA driver's `cuTensorMapEncodeTiled` for `map` over the memref
/// `operand`, and gives an `!llvm.ptr` to the result on the stack. It declares
/// that function in `module`.
Value encodeTensorMap(OpBuilder &builder, Location loc, ModuleOp module,
                      const ::luminal::runtime::TensorMap &map, Value operand);

} // namespace mlir::luminal

#endif
