#include "Stops.h"

#include "Tensor.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

constexpr StringLiteral kStopAttr = "luminal.stop_gradient";

static bool isIdentityOfFloats(func::FuncOp function) {
  if (function.isExternal() || function.getNumArguments() != 1)
    return false;
  auto type = dyn_cast<RankedTensorType>(function.getArgumentTypes()[0]);
  auto end = dyn_cast<func::ReturnOp>(function.front().front());
  return type && type.hasStaticShape() &&
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
             type.getElementType()) &&
         end && llvm::equal(end.getOperands(), function.getArguments());
}

LogicalResult autodiff::encodeStops(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(kStopAttr))
      continue;
    if (!isIdentityOfFloats(function))
      return emitError(function.getLoc())
             << "a function with " << kStopAttr
             << " must return its one argument, a tensor of floats";
    Operation &end = function.front().back();
    ImplicitLocOpBuilder builder(function.getLoc(), &end);
    Tensor x(builder, function.getArgument(0));
    Type integers = x.type().clone(
        builder.getIntegerType(x.type().getElementTypeBitWidth()));
    Tensor bits = x.make<CallOp>(integers, Function::Bitcast, x.get());
    // Without the flips, the two casts would be folded away.
    for (int flip = 0; flip < 2; ++flip)
      bits = bits.call(Function::Xor, bits.filled(1));
    end.setOperand(
        0, x.make<CallOp>(x.type(), Function::Bitcast, bits.get()).get());
  }
  return success();
}

/// The first operand of the call of `function` that gives `value`, or null.
static Value operandOf(Value value, Function function) {
  auto call = value.getDefiningOp<CallOp>();
  if (!call || call.getCallee() != function ||
      (function == Function::Xor &&
       !matchPattern(call.getInputs().back(), m_One())))
    return nullptr;
  return call.getInputs().front();
}

/// The value that `encodeStops` has hidden in `value`, once or more, or null.
static Value findStopped(Value value) {
  Value bits = operandOf(value, Function::Bitcast);
  if (!bits || !holdsFloats(value))
    return nullptr;
  int flips = 0;
  for (; Value before = operandOf(bits, Function::Xor); ++flips)
    bits = before;
  Value source = operandOf(bits, Function::Bitcast);
  return source && flips % 2 == 0 && source.getType() == value.getType()
             ? source
             : nullptr;
}

void autodiff::decodeStops(func::FuncOp function) {
  SymbolTable symbols(function->getParentOp());
  DenseMap<Type, func::FuncOp> stops;
  for (auto call : llvm::make_early_inc_range(function.getOps<CallOp>())) {
    Value source = findStopped(call);
    if (!source)
      continue;
    Type type = source.getType();
    OpBuilder builder(call);
    func::FuncOp &stop = stops[type];
    if (!stop) {
      stop = func::FuncOp::create(call.getLoc(), "stop_gradient",
                                  builder.getFunctionType(type, type));
      stop.setPrivate();
      stop->setAttr(kStopAttr, builder.getUnitAttr());
      Block *body = stop.addEntryBlock();
      OpBuilder inside = OpBuilder::atBlockEnd(body);
      func::ReturnOp::create(inside, call.getLoc(), body->getArguments());
      symbols.insert(stop);
    }
    call.replaceAllUsesWith(
        func::CallOp::create(builder, call.getLoc(), stop, source)
            .getResult(0));
  }
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}
