#ifndef LUMINAL_TRANSFORMS_PASSES_H
#define LUMINAL_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::luminal {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Luminal/Transforms/Passes.h.inc"

} // namespace mlir::luminal

#endif
