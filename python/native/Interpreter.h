// The reference interpreter, as a loaded program.

#ifndef LUMINAL_PYTHON_INTERPRETER_H
#define LUMINAL_PYTHON_INTERPRETER_H

#include "Luminal/Dialect/Reference.h"
#include "Luminal/Runtime/Driver.h"
#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "llvm/ADT/StringExtras.h"

namespace luminal::python {

/// Its buffers are the CPU's. The function must outlive it.
class Interpreter : public runtime::Program {
public:
  /// The inputs and the state of a run fill the gaps in `arguments`.
  Interpreter(mlir::func::FuncOp function,
              mlir::luminal::session::Arguments arguments)
      : function(function), arguments(std::move(arguments)) {}

  runtime::Status run(const runtime::Buffers &inputs,
                      const runtime::Buffers &results,
                      std::span<double> /*seconds*/) override {
    std::vector<runtime::Tensor> values;
    auto input = inputs.begin();
    for (auto [argument, value] :
         llvm::zip(function.getArguments(), arguments)) {
      std::optional<unsigned> result = mlir::luminal::updatingResult(argument);
      runtime::Result<runtime::Tensor> given =
          value    ? *value
          : result ? results[*result]->download()->clone()
                   : (*input++)->download();
      if (!given)
        return given.error();
      values.push_back(*given);
    }
    mlir::luminal::session::MessageLog log;
    auto computed = mlir::luminal::runReference(function, values);
    if (failed(computed))
      return runtime::Error{llvm::join(log.errors, "\n")};
    for (auto [value, result] : llvm::zip(*computed, results))
      llvm::copy(value.as<std::byte>(), result->download()->data());
    return {};
  }

  size_t arenaBytes() const override { return 0; }
  runtime::Status poisonArena() override { return {}; }

private:
  mlir::func::FuncOp function;
  mlir::luminal::session::Arguments arguments;
};

} // namespace luminal::python

#endif
