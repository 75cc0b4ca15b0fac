#include "RandomProgram.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/LoopNest/LoopNest.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <random>

using namespace mlir;
using namespace mlir::luminal;

void mlir::luminal::limitBySize(RandomProgram &program, uint64_t seed) {
  auto function = program.module->lookupSymbol<func::FuncOp>("main");
  Operation *end = function.front().getTerminator();
  auto typeOf = [](Value value) {
    return cast<RankedTensorType>(value.getType());
  };
  Value whole = *llvm::max_element(end->getOperands(), [&](Value x, Value y) {
    return typeOf(x).getNumElements() < typeOf(y).getNumElements();
  });
  RankedTensorType type = typeOf(whole);
  if (type.getNumElements() < 2)
    return;
  int64_t dim = llvm::max_element(type.getShape()) - type.getShape().begin(),
          extent = type.getDimSize(dim);

  ImplicitLocOpBuilder b(function.getLoc(), end);
  auto argument = [&](Type own, int64_t value) -> Value {
    runtime::Tensor tensor = *runtime::Tensor::allocate(toRuntimeType(own));
    for (int64_t i = 0; i < tensor.numElements(); ++i)
      isFloat(tensor.element()) ? tensor.setFloat(i, static_cast<double>(value))
                                : tensor.setInteger(i, value);
    program.inputs.push_back(tensor);
    return function.front().addArgument(own, b.getLoc());
  };
  RankedTensorType indices = type.clone(b.getI32Type());
  auto number = [&](int64_t value) -> Value {
    return ConstantOp::create(
        b, DenseElementsAttr::get(indices, static_cast<int32_t>(value)));
  };
  Value given =
      argument(RankedTensorType::get({}, b.getI32Type()),
               1 + static_cast<int64_t>(std::mt19937_64(seed)() % extent));
  Value size = ViewOp::create(b, indices, given,
                              AffineMap::get(type.getRank(), 0, b.getContext()),
                              nullptr, nullptr);
  Value position = IotaOp::create(
      b, indices, AffineMap::get(type.getRank(), 0, b.getAffineDimExpr(dim)));

  bool updates = seed % 3 == 0;
  Value other;
  if (updates) {
    size = CallOp::create(b, Function::Max, ValueRange{size, number(0)});
    size = CallOp::create(b, Function::Min, ValueRange{size, number(extent)});
    other = argument(type, 1);
  } else {
    other = ConstantOp::create(
        b, DenseElementsAttr::get(type, ArrayRef<Attribute>(reductionIdentity(
                                            false, type.getElementType()))));
  }
  Value result = CallOp::create(
      b, Function::Select,
      ValueRange{LessThanOp::create(b, position, size), whole, other});
  if (!updates)
    result = MaxReduceOp::create(b, result, ArrayRef<int64_t>{dim});
  end->setOperands(result);
  function.setType(
      b.getFunctionType(function.front().getArgumentTypes(), result.getType()));
  if (updates)
    function.setResultAttr(0, kUpdatesAttr,
                           b.getI64IntegerAttr(function.getNumArguments() - 1));
}
