// Every pointwise op at every element type, with operands to try it on.

#ifndef LUMINAL_TEST_UNIT_DIALECT_POINTWISECASES_H
#define LUMINAL_TEST_UNIT_DIALECT_POINTWISECASES_H

#include "Luminal/Dialect/Scalar.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::luminal::test {

/// The operands of one evaluation.
using Row = SmallVector<Scalar, 3>;

/// A module with a function for each valid pointwise op on terms. A function's
/// body is that op applied to its arguments.
OwningOpRef<ModuleOp> buildPointwiseCases(MLIRContext &context);
inline Operation *opOf(func::FuncOp function) {
  return &function.front().front();
}
/// The function that `op` calls, if it is a call.
std::optional<Function> calleeOf(Operation *op);

/// Every combination of edge values, and then `count` random rows.
std::vector<Row> sampleRows(Operation *op, int count);

/// Whether `op` has one right answer, rather than a tolerance.
bool isExact(Operation *op);
/// Whether `got` is the result of `op` on `row` to within a relative
/// `tolerance`. NaN and the sign of zero must be right, except where the op
/// leaves them open.
bool agrees(Operation *op, const Row &row, Scalar got, double tolerance);
std::string describe(Operation *op, const Row &row, Scalar got);

} // namespace mlir::luminal::test

#endif
