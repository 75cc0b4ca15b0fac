// The pass `luminal-autodiff`, and the entry point of its library.

#include "Luminal/Pipelines/Import.h"
#include "Luminal/Transforms/Stages.h"
#include "Reverse.h"
#include "Stops.h"
#include "Tensor.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace mlir::luminal::autodiff {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_AUTODIFFPASS
#define GEN_PASS_REGISTRATION
#include "Autodiff/Passes.h.inc"
} // namespace mlir::luminal::autodiff

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

static FailureOr<func::FuncOp> findFunction(ModuleOp module, StringRef name) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic())
      functions.push_back(function);
  if (name.empty() && functions.size() == 1)
    return functions.front();
  name = name.empty() ? "main" : name;
  name.consume_front("@");
  for (func::FuncOp function : functions)
    if (function.getName() == name)
      return function;
  return emitError(module.getLoc())
         << "there is no public function '" << name << "' to differentiate";
}

/// The tensors of floats at `positions` among a function's `values`.
static FailureOr<SmallVector<Value>> select(func::FuncOp function,
                                            ValueRange values,
                                            ArrayRef<int64_t> positions,
                                            StringRef kind) {
  SmallVector<Value> chosen;
  for (int64_t position : positions) {
    if (position < 0 || position >= std::ssize(values))
      return emitError(function.getLoc())
             << "@" << function.getName() << " has no " << kind << " "
             << position;
    if (!holdsFloats(values[position]))
      return emitError(function.getLoc())
             << kind << " " << position << " of @" << function.getName()
             << " is a " << values[position].getType()
             << ", and only floats have gradients";
    chosen.push_back(values[position]);
  }
  return chosen;
}

/// What lies beyond a size may be anything, and would reach a gradient's sum.
static LogicalResult checkStatic(func::FuncOp function) {
  bool isDynamic = llvm::any_of(function.getArgumentTypes(), [](Type type) {
    auto tensor = dyn_cast<ShapedType>(type);
    return tensor && !tensor.hasStaticShape();
  });
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    isDynamic |= function.getResultAttr(result, kLiveAttr) != nullptr;
  if (isDynamic)
    return emitError(function.getLoc(),
                     "cannot differentiate a function with dynamic dimensions");
  return success();
}

namespace {

struct AutodiffPass : autodiff::impl::AutodiffPassBase<AutodiffPass> {
  using AutodiffPassBase::AutodiffPassBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    importer().getDependentDialects(registry);
  }
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  static OpPassManager importer() {
    OpPassManager passes(ModuleOp::getOperationName());
    buildImportPipeline(passes);
    return passes;
  }
  LogicalResult run(ModuleOp module);
  LogicalResult differentiate(func::FuncOp function);
};

} // namespace

LogicalResult AutodiffPass::differentiate(func::FuncOp function) {
  Block &body = function.front();
  Operation *end = body.getTerminator();
  SmallVector<int64_t> from(wrt.begin(), wrt.end()), to(of.begin(), of.end());
  for (BlockArgument argument : body.getArguments())
    if (wrt.empty() && holdsFloats(argument))
      from.push_back(argument.getArgNumber());
  if (to.empty())
    to.push_back(0);
  auto inputs = select(function, body.getArguments(), from, "argument");
  auto results = select(function, end->getOperands(), to, "result");
  if (failed(inputs) || failed(results))
    return failure();

  SmallVector<Value> weights;
  for (Value result : seeds ? ArrayRef(*results) : ArrayRef<Value>()) {
    if (failed(function.insertArgument(body.getNumArguments(), result.getType(),
                                       {}, function.getLoc())))
      return failure();
    weights.push_back(body.getArguments().back());
  }
  auto gradients = appendGradients(body, *inputs, *results, weights);
  if (failed(gradients))
    return failure();
  end->insertOperands(end->getNumOperands(), *gradients);
  for (Value gradient : *gradients)
    if (failed(function.insertResult(function.getNumResults(),
                                     gradient.getType(), {})))
      return failure();
  return success();
}

LogicalResult AutodiffPass::run(ModuleOp module) {
  OpPassManager passes = importer();
  FailureOr<func::FuncOp> given = findFunction(module, functionName);
  if (failed(given) || failed(checkStatic(*given)) ||
      failed(encodeStops(module)) || failed(runPipeline(passes, module)))
    return failure();
  FailureOr<func::FuncOp> function = findFunction(module, functionName);
  if (failed(function) || failed(differentiate(*function)))
    return failure();
  (*function)->setAttr(kRecomputesAttr, UnitAttr::get(&getContext()));
  // The importer then delays broadcasts, as it does for a frontend's ops.
  (*function)->setAttr("luminal.simplify", UnitAttr::get(&getContext()));
  if (failed(runPipeline(passes, module)))
    return failure();
  for (auto each : llvm::to_vector(module.getOps<func::FuncOp>()))
    decodeStops(each);
  return success();
}

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "LuminalAutodiff", LLVM_VERSION_STRING,
          registerAutodiffPasses};
}
