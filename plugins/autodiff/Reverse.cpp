#include "Reverse.h"

#include "Derivatives.h"
#include "Invariance.h"
#include "Transposes.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

static bool canHaveGradient(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && holdsFloats(value) && type.getNumElements() > 0;
}

namespace {

class Sweep : public AdjointSink {
public:
  Sweep(Block &block, ArrayRef<Value> inputs, ArrayRef<Value> results);

  bool varies(Value value) const override { return varied.contains(value); }
  void add(Value value, const Adjoint &adjoint) override;

  void seed(Value result, Value gradient);
  LogicalResult run();
  Value gradientOf(Value input);

private:
  void differentiate(Operation *op, const Adjoint &adjoint);
  Tensor tensor(Value value) { return {builder, value}; }

  ImplicitLocOpBuilder builder;
  SmallVector<Operation *> forward;
  /// The values that depend on the inputs, and those of them that lead to the
  /// results.
  DenseSet<Value> varied, useful;
  /// The maxima that cancel out.
  DenseSet<Operation *> skipped;
  DenseMap<Value, Adjoint> adjoints;
};

} // namespace

Sweep::Sweep(Block &block, ArrayRef<Value> inputs, ArrayRef<Value> results)
    : builder(block.back().getLoc(), &block.back()),
      forward(llvm::make_pointer_range(block.without_terminator())) {
  auto isVaried = [&](Value value) { return varies(value); };
  varied.insert_range(llvm::make_filter_range(inputs, canHaveGradient));
  for (Operation *op : forward)
    if (llvm::any_of(op->getOperands(), isVaried))
      varied.insert_range(
          llvm::make_filter_range(op->getResults(), canHaveGradient));
  useful.insert_range(llvm::make_filter_range(results, isVaried));
  auto isUseful = [&](Value value) { return useful.contains(value); };
  for (Operation *op : llvm::reverse(forward))
    if (llvm::any_of(op->getResults(), isUseful))
      useful.insert_range(llvm::make_filter_range(op->getOperands(), isVaried));
  for (Operation *op : forward)
    if (isa<MaxReduceOp>(op) && isUseful(op->getResult(0)) &&
        cancelsOut(op->getResult(0), useful, results))
      skipped.insert(op);
}

static bool isProductOfViews(Value value) {
  auto product = value.getDefiningOp<MulOp>();
  return product && llvm::all_of(product->getOperands(), [](Value factor) {
           return factor.getDefiningOp<ViewOp>();
         });
}

void Sweep::add(Value value, const Adjoint &adjoint) {
  // Several matrix products may share a view. Each is summed at once, so that
  // none waits for the others at its full size.
  if (auto view = value.getDefiningOp<ViewOp>();
      view && isProductOfViews(adjoint.value.get()))
    return add(view.getInput(), {transpose(view, adjoint.applied())});
  auto [entry, isNew] = adjoints.try_emplace(value, adjoint);
  if (isNew)
    return;
  Adjoint &sum = entry->second;
  if (sum.mask.get() == adjoint.mask.get())
    sum.value = sum.value + adjoint.value;
  else
    sum = {sum.applied() + adjoint.applied(),
           sum.mask && adjoint.mask ? sum.mask | adjoint.mask : Tensor()};
}

void Sweep::seed(Value result, Value gradient) {
  if (varies(result))
    add(result, {gradient ? tensor(gradient) : tensor(result).filled(1)});
}

/// The largest elements share the gradient evenly.
static Adjoint ofMaximum(MaxReduceOp max, const Tensor &gradient) {
  ArrayRef<int64_t> dims = max.getDimsAttr().asArrayRef();
  Tensor x = gradient.with(max.getInput());
  Tensor hit = x.equals(gradient.with(max).spread(x.shape(), dims));
  Tensor count = hit.cast(Float32Type::get(max.getContext())).sum(dims);
  Tensor share = gradient / count.cast(elementType(max));
  return {share.spread(x.shape(), dims), hit};
}

void Sweep::differentiate(Operation *op, const Adjoint &adjoint) {
  if (op->hasTrait<Pointwise>())
    return differentiatePointwise(op, adjoint, *this);
  Value input = op->getOperand(0);
  add(input, llvm::TypeSwitch<Operation *, Adjoint>(op)
                 .Case<ViewOp, GatherOp, ScatterOp>([&](auto mover) {
                   return Adjoint{transpose(mover, adjoint.applied())};
                 })
                 .Case([&](SumReduceOp sum) {
                   return Adjoint{adjoint.applied().spread(
                       tensor(input).shape(), sum.getDimsAttr().asArrayRef())};
                 })
                 .Case([&](MaxReduceOp max) {
                   return ofMaximum(max, adjoint.applied());
                 })
                 .Case([&](ContiguousOp) { return adjoint; }));
}

LogicalResult Sweep::run() {
  for (Operation *op : forward)
    if (isa<LaunchOp>(op))
      return op->emitError("cannot differentiate a function that is already "
                           "partitioned");
  for (Operation *op : llvm::reverse(forward)) {
    auto found = adjoints.find(op->getResult(0));
    if (found == adjoints.end() || skipped.contains(op))
      continue;
    builder.setLoc(
        NameLoc::get(builder.getStringAttr("gradient"), op->getLoc()));
    differentiate(op, Adjoint(found->second));
  }
  return success();
}

Value Sweep::gradientOf(Value input) {
  auto found = adjoints.find(input);
  return (found == adjoints.end() ? tensor(input).filled(0)
                                  : found->second.applied())
      .get();
}

FailureOr<SmallVector<Value>> autodiff::appendGradients(Block &block,
                                                        ArrayRef<Value> inputs,
                                                        ArrayRef<Value> results,
                                                        ArrayRef<Value> seeds) {
  Sweep sweep(block, inputs, results);
  for (auto [i, result] : llvm::enumerate(results))
    sweep.seed(result, seeds.empty() ? nullptr : seeds[i]);
  if (failed(sweep.run()))
    return failure();
  SmallVector<Value> gradients;
  for (Value input : inputs)
    gradients.push_back(sweep.gradientOf(input));
  return gradients;
}
