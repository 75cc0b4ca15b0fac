// What goes into the function, and what becomes of its results.

#ifndef LUMINAL_RUNNER_SIGNATURE_H
#define LUMINAL_RUNNER_SIGNATURE_H

#include "Luminal/Runtime/Tensor.h"
#include "Options.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::runner {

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
  std::vector<std::optional<runtime::Tensor>> arguments;
  std::vector<runtime::Tensor> expected;
  bool isRandom = false;
};

/// Fails if no file can be at `path`, which is worth knowing before a search.
LogicalResult checkDestination(StringRef path);

} // namespace mlir::luminal::runner

#endif
