#ifndef LUMINAL_DIALECT_OPS_TD
#define LUMINAL_DIALECT_OPS_TD

include "Luminal/Dialect/Base.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/RegionKindInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Luminal_Op<string mnemonic, list<Trait> traits = []>
    : Op<Luminal_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

include "Luminal/Dialect/ArithmeticOps.td"
include "Luminal/Dialect/StructuralOps.td"
include "Luminal/Dialect/RegionOps.td"
include "Luminal/Dialect/RunningOps.td"

#endif
