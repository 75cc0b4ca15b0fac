// The parts of another compiler's module that Luminal can take over.

#ifndef LUMINAL_LIB_PIPELINES_OPTIMIZE_ISLANDS_H
#define LUMINAL_LIB_PIPELINES_OPTIMIZE_ISLANDS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::luminal {

/// Ops of one block without side effects, in order. Nothing else uses their
/// results before the last of them, so one call can take that op's place.
struct Island {
  /// Finds what the ops exchange with their surroundings as those are now.
  explicit Island(ArrayRef<Operation *> members);

  /// A function from `inputs` to `outputs`, which is in no module.
  func::FuncOp outline(StringRef name) const;
  /// Replaces the ops by a call of a function of that signature.
  void replaceByCall(StringRef name);
  Location getLoc() const;

  SmallVector<Operation *> ops;
  /// The constants, empty tensors and fills that the ops read, each after its
  /// operands. The function gets copies of them.
  llvm::SetVector<Operation *> copied;
  llvm::SetVector<Value> inputs;
  SmallVector<Value> outputs;
};

/// The members of each island in the functions of `module`, also inside their
/// control flow. Each op on tensors that stays behind gets a remark.
std::vector<SmallVector<Operation *>> findIslands(ModuleOp module);

} // namespace mlir::luminal

#endif
