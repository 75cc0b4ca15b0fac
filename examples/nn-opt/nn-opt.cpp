// A compiler with a dialect of its own, which leaves its kernels to Luminal.

#include "Luminal/Dialect/Ops.h"
#include "Luminal/Pipelines/Registration.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include "NnDialect.h.inc"
#define GET_OP_CLASSES
#include "NnOps.h.inc"

#include "NnDialect.cpp.inc"
#define GET_OP_CLASSES
#include "NnOps.cpp.inc"

using namespace mlir;

void nn::NnDialect::initialize() { addOperations<LinearOp, SoftmaxOp>(); }

LogicalResult nn::LinearOp::verify() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> weights = getWeights().getType().getShape();
  if (input[1] != weights[1] ||
      !getType().getShape().equals({input[0], weights[0]}))
    return emitOpError("takes an MxK input and NxK weights, and gives MxN");
  return success();
}

/// `value` repeated to `shape`, in which its own dimensions are `dims`.
static Value broadcast(ImplicitLocOpBuilder &b, Value value,
                       ArrayRef<int64_t> shape, ArrayRef<unsigned> dims) {
  auto map =
      AffineMap::getMultiDimMapWithTargets(shape.size(), dims, b.getContext());
  return luminal::ViewOp::create(
      b, RankedTensorType::get(shape, b.getF32Type()), value, map,
      /*valid=*/nullptr, /*fill=*/nullptr);
}

/// The tensor of all products is never stored: the search fuses it into the
/// sum.
static LogicalResult lowerLinear(nn::LinearOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<int64_t> shape(op.getType().getShape());
  shape.push_back(op.getInput().getType().getDimSize(1));
  Value input = broadcast(b, op.getInput(), shape, {0, 2});
  Value weights = broadcast(b, op.getWeights(), shape, {1, 2});
  Value products = luminal::MulOp::create(b, input, weights);
  rewriter.replaceOpWithNewOp<luminal::SumReduceOp>(op, products,
                                                    ArrayRef<int64_t>{2});
  return success();
}

static LogicalResult lowerSoftmax(nn::SoftmaxOp op, PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto perRow = [&](Value value) {
    return broadcast(b, value, op.getType().getShape(), {0});
  };
  auto call = [&](luminal::Function function, ValueRange inputs) -> Value {
    return luminal::CallOp::create(b, function, inputs);
  };
  const SmallVector<int64_t> columns = {1};
  Value top = luminal::MaxReduceOp::create(b, op.getInput(), columns);
  Value shifted = call(luminal::Function::Sub, {op.getInput(), perRow(top)});
  Value powers = call(luminal::Function::Exp, shifted);
  Value total = luminal::SumReduceOp::create(b, powers, columns);
  rewriter.replaceOp(op, call(luminal::Function::Div, {powers, perRow(total)}));
  return success();
}

namespace {

struct NnToLuminal : PassWrapper<NnToLuminal, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NnToLuminal)

  StringRef getArgument() const override { return "convert-nn-to-luminal"; }
  StringRef getDescription() const override {
    return "Write the layers in Luminal's ops";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<luminal::LuminalDialect>();
  }
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(lowerLinear).add(lowerSoftmax);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<nn::NnDialect>();
  luminal::registerDialects(registry);
  PassRegistration<NnToLuminal>();
  luminal::registerPasses();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "An example compiler\n", registry));
}
