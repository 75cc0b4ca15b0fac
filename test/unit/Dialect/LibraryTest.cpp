// Each definition of the scalar library against the meaning of its call.

#include "Luminal/Dialect/Library.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Reference.h"

#include "Dialect/PointwiseCases.h"

#include "mlir/IR/Verifier.h"

#include <cmath>
#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::test;

namespace {

void expand(func::FuncOp function) {
  auto call = cast<CallOp>(opOf(function));
  OpBuilder builder(call);
  call.replaceAllUsesWith(expandCall(builder, call));
  call.erase();
  EXPECT_TRUE(succeeded(verify(function)));
  EXPECT_TRUE(function.getOps<CallOp>().empty());
}

/// Expands on terms, and rounds after each op as a device does.
std::vector<Scalar> runRounded(func::FuncOp function, ArrayRef<Row> rows) {
  expand(function);
  DenseMap<Value, std::vector<Scalar>> columns;
  for (BlockArgument argument : function.getArguments())
    for (const Row &row : rows)
      columns[argument].push_back(row[argument.getArgNumber()]);
  for (Operation &op : function.front().without_terminator()) {
    std::vector<Scalar> &results = columns[op.getResult(0)];
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      results.assign(rows.size(), Scalar::of(constant.getValue()));
      continue;
    }
    ScalarFunction meaning(&op);
    ScalarType type(elementType(op.getResult(0)));
    for (auto [a, b] : llvm::zip(columns.at(op.getOperands().front()),
                                 columns.at(op.getOperands().back())))
      results.push_back(type.round(meaning({a, b})));
  }
  return columns[function.front().getTerminator()->getOperand(0)];
}

/// Expands on tensors, and runs the reference, which hardly rounds.
std::vector<Scalar> runInReference(func::FuncOp function, ArrayRef<Row> rows) {
  auto tensorOf = [&](Value value) {
    return RankedTensorType::get(std::ssize(rows), elementType(value));
  };
  std::vector<runtime::Tensor> arguments;
  for (BlockArgument argument : function.getArguments()) {
    argument.setType(tensorOf(argument));
    arguments.push_back(
        *runtime::Tensor::allocate(toRuntimeType(argument.getType())));
    ScalarType type(elementType(argument));
    for (int64_t i = 0; i < std::ssize(rows); ++i)
      type.store(arguments.back().data(), i, rows[i][argument.getArgNumber()]);
  }
  Value result = opOf(function)->getResult(0);
  ScalarType type(elementType(result));
  result.setType(tensorOf(result));
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     result.getType()));
  expand(function);
  runtime::Tensor tensor = runReference(function, arguments)->front();
  std::vector<Scalar> results;
  results.reserve(rows.size());
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    results.push_back(type.load(tensor.data(), i));
  return results;
}

/// What `luminal-expand-calls` promises.
double toleranceOf(CallOp call, const Row &row) {
  using enum Function;
  double unit = elementType(call).isF64() ? 0x1p-52 : 0x1p-23;
  if (call.getCallee() == Div)
    return unit;
  if (isExact(call))
    return 0;
  double size = std::abs(ScalarFunction(call)(row).real());
  if (llvm::is_contained({Exp, Expm1, Pow, Erfc}, call.getCallee()) && size > 0)
    return 5 * unit * (1 + std::abs(std::log(size)));
  bool doublingOverflows = std::abs(row[0].real()) >=
                           (elementType(call).isF64() ? 0x1p1023 : 0x1p127);
  if (doublingOverflows && (call.getCallee() == Cos || call.getCallee() == Tan))
    return 5 * unit / std::abs(std::cos(row[0].real()));
  return 5 * unit;
}

void checkDefinitions(decltype(runRounded) run, int samples) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> cases = buildPointwiseCases(context);
  std::set<Function> seen;
  for (auto function : cases->getOps<func::FuncOp>()) {
    auto call = dyn_cast<CallOp>(opOf(function));
    if (!call)
      continue;
    seen.insert(call.getCallee());
    std::vector<Row> rows = sampleRows(call, samples);
    if (call.getCallee() == Function::CopySign)
      std::erase_if(rows,
                    [](const Row &row) { return std::isnan(row[1].real()); });
    OwningOpRef<func::FuncOp> copy = function.clone();
    for (auto [row, got] : llvm::zip_equal(rows, run(*copy, rows)))
      if (!agrees(call, row, got, toleranceOf(call, row))) {
        ADD_FAILURE() << describe(call, row, got);
        break;
      }
  }
  EXPECT_EQ(seen.size(), getMaxEnumValForFunction() + 1);
}

TEST(Library, DefinitionsHoldWhenEachOpRounds) {
  checkDefinitions(runRounded, 500);
}
TEST(Library, DefinitionsHoldInTheReference) {
  checkDefinitions(runInReference, 500);
}
TEST(FullLibrary, DefinitionsHoldWhenEachOpRounds) {
  checkDefinitions(runRounded, 30000);
}
TEST(FullLibrary, DefinitionsHoldInTheReference) {
  checkDefinitions(runInReference, 30000);
}

TEST(Library, RepresentableQuotientsAreExact) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> cases = buildPointwiseCases(context);
  for (auto function : cases->getOps<func::FuncOp>()) {
    Operation *op = opOf(function);
    if (calleeOf(op) != Function::Div)
      continue;
    ScalarType type(elementType(op->getResult(0)));
    std::vector<Row> rows;
    for (int divisor = 1; divisor < 200; ++divisor)
      for (int quotient = 1; quotient < 50; ++quotient)
        if (Scalar product = Scalar::ofReal(divisor * quotient);
            type.round(product) == product)
          rows.push_back({product, Scalar::ofReal(divisor)});
    for (auto *run : {runRounded, runInReference}) {
      OwningOpRef<func::FuncOp> copy = function.clone();
      for (auto [row, got] : llvm::zip_equal(rows, run(*copy, rows)))
        ASSERT_TRUE(agrees(op, row, got, 0)) << describe(op, row, got);
    }
  }
}

} // namespace
