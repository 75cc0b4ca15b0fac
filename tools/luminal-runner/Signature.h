// What goes into the function, and what becomes of its results.

#ifndef LUMINAL_RUNNER_SIGNATURE_H
#define LUMINAL_RUNNER_SIGNATURE_H

#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::session {

class Signature {
public:
  explicit Signature(const Options &options) : options(options) {}

  /// Finds the arguments that `--parameters` gives, and marks them.
  LogicalResult bindParameters(func::FuncOp function);
  /// Reads the other arguments and the expected results, and checks that the
  /// results have somewhere to go.
  LogicalResult readValues(func::FuncOp function);

  /// Whether some argument has no value until `readValues`.
  bool needsInputs() const;
  /// One tensor for each argument.
  std::vector<runtime::Tensor> takeArguments();

  LogicalResult writeResults(ArrayRef<runtime::Tensor> results) const;
  LogicalResult compareResults(ArrayRef<runtime::Tensor> results) const;

private:
  LogicalResult readInputs(func::FuncOp function);
  LogicalResult checkOutputs(func::FuncOp function) const;

  const Options &options;
  Arguments arguments;
  std::vector<runtime::Tensor> expected;
  bool isRandom = false;
};

} // namespace mlir::luminal::session

#endif
