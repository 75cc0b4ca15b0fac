// What goes into the function, and what becomes of its results.

#ifndef LUMINAL_RUNNER_SIGNATURE_H
#define LUMINAL_RUNNER_SIGNATURE_H

#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Options.h"
#include "Padding.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::session {

/// The arguments and the results of a function or of a saved program.
struct Interface {
  /// How messages call it.
  std::string name;
  std::vector<runtime::TensorType> arguments, results;
  /// How they call each argument.
  std::vector<std::string> argumentNames;
};

class Signature {
public:
  explicit Signature(const Options &options) : options(options) {}

  /// Either this or `bindParameters` comes first.
  void declare(Interface declared);
  /// Finds the arguments that `--parameters` gives, and marks them.
  LogicalResult bindParameters(func::FuncOp function);
  /// For a bounded function: sets its size arguments and its results' shapes.
  LogicalResult bindSizes(const BoundedSignature &bounded, Padding padding);
  /// Reads the other arguments and the expected results, and checks that the
  /// results have somewhere to go.
  LogicalResult readValues();

  /// Whether some argument has no value until `readValues`.
  bool needsInputs() const;
  /// The values so far.
  const Arguments &getArguments() const { return arguments; }
  /// One tensor for each argument.
  std::vector<runtime::Tensor> takeArguments();

  /// Leaves the live part of each result.
  LogicalResult cut(MutableArrayRef<runtime::Tensor> results) const;
  LogicalResult writeResults(ArrayRef<runtime::Tensor> results) const;
  LogicalResult compareResults(ArrayRef<runtime::Tensor> results) const;

private:
  LogicalResult readInputs();
  LogicalResult padInput(unsigned position, const runtime::Tensor &input);
  LogicalResult checkOutputs() const;

  const Options &options;
  Interface interface;
  Arguments arguments;
  std::vector<runtime::Tensor> expected;
  /// The inputs that were read for their sizes.
  std::map<unsigned, runtime::Tensor> measured;
  bool isRandom = false;
};

} // namespace mlir::luminal::session

#endif
