#ifndef LUMINAL_CONVERSION_PASSES_H
#define LUMINAL_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::luminal {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Luminal/Conversion/Passes.h.inc"

} // namespace mlir::luminal

#endif
