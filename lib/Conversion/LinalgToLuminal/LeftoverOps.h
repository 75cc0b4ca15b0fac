#ifndef LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_LEFTOVEROPS_H
#define LUMINAL_LIB_CONVERSION_LINALGTOLUMINAL_LEFTOVEROPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"

#include "Luminal/Conversion/Leftovers/stablehlo.h.inc"
#include "Luminal/Conversion/Leftovers/tm_tensor.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Luminal/Conversion/Leftovers/Attributes.h.inc"
#define GET_OP_CLASSES
#include "Luminal/Conversion/Leftovers/Ops.h.inc"

#endif
