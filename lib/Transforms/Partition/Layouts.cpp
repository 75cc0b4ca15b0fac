#include "Layouts.h"

#include "../Subscripts.h"
#include "Luminal/Dialect/Index.h"
#include "Luminal/Transforms/BufferPlan.h"

using namespace mlir;
using namespace mlir::luminal;

/// A shorter dimension would not fill the widest vectors.
constexpr int64_t kLeastExtent = 16;

static ArrayRef<int64_t> shapeOf(Value value) {
  return cast<RankedTensorType>(value.getType()).getShape();
}

/// The dimension of `op`'s operands that the result's `dim` runs along.
static std::optional<unsigned> operandDim(Operation *op, unsigned dim) {
  if (op->hasTrait<Pointwise>() || isa<ContiguousOp>(op))
    return dim;
  if (ReduceOp reduce{op}) {
    for (int64_t reduced : reduce.getDims().asArrayRef())
      dim += reduced <= dim;
    return dim;
  }
  if (auto view = dyn_cast<ViewOp>(op))
    for (auto [source, expr] : llvm::enumerate(view.getMap().getResults()))
      if (Index::from(expr, shapeOf(view)).stride(dim) == 1)
        return source;
  return std::nullopt;
}

static bool viewsArgument(Value value) {
  while (auto view = value.getDefiningOp<ViewOp>())
    value = view.getInput();
  return isa<BlockArgument>(value);
}

Layouts::Layouts(Block &body, function_ref<bool(Value)> isConstant) {
  DenseSet<Value> constants;
  auto isFixed = [&](Value value) {
    return constants.contains(value) || isConstant(value);
  };
  for (Operation &op : body.without_terminator())
    if (llvm::all_of(op.getOperands(), isFixed))
      constants.insert_range(op.getResults());

  for (Operation &op : llvm::reverse(body.without_terminator())) {
    auto sum = dyn_cast<SumReduceOp>(op);
    auto product = sum ? sum.getInput().getDefiningOp<MulOp>() : nullptr;
    if (product && !sum.getDims()->empty() &&
        llvm::count_if(product->getOperands(), isFixed) == 1) {
      ArrayRef<int64_t> shape = shapeOf(product);
      int64_t depth = *llvm::max_element(
          llvm::reverse(*sum.getDims()),
          [&](int64_t a, int64_t b) { return shape[a] < shape[b]; });
      if (shape[depth] >= kLeastExtent &&
          llvm::any_of(product->getOperands(), [&](Value factor) {
            return !isFixed(factor) && !viewsArgument(factor);
          }))
        innermost.try_emplace(product, depth);
      continue;
    }
    if (op.getNumResults() != 1 || !innermost.contains(op.getResult(0)))
      continue;
    if (auto dim = operandDim(&op, innermost.at(op.getResult(0))))
      for (Value operand : op.getOperands())
        if (!isFixed(operand))
          innermost.try_emplace(operand, *dim);
  }

  // What others see stays as it is.
  for (Value argument : body.getArguments())
    innermost.erase(argument);
  for (Operation &op : body)
    if (isa<LaunchOp>(op) || op.hasTrait<OpTrait::IsTerminator>() ||
        sliceOffset(&op))
      for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults()))
        innermost.erase(value);
}

SmallVector<unsigned> Layouts::orderOf(Value value) const {
  ArrayRef<int64_t> shape = shapeOf(value);
  auto order = llvm::to_vector(llvm::seq<unsigned>(shape.size()));
  if (auto found = innermost.find(value);
      found != innermost.end() &&
      llvm::any_of(shape.drop_front(found->second + 1),
                   [](int64_t extent) { return extent > 1; }))
    std::rotate(&order[found->second], &order[found->second + 1], order.end());
  return order;
}

RankedTensorType Layouts::typeOf(Value value) const {
  return cast<RankedTensorType>(value.getType())
      .clone(arrange(value, SmallVector<int64_t>(shapeOf(value))));
}
