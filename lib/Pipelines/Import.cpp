#include "Luminal/Pipelines/Import.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// Canonicalises a function unless it is partitioned, where each result must
/// stay the result of a launch of its own.
struct SimplifyPass : PassWrapper<SimplifyPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SimplifyPass)

  StringRef getArgument() const override { return "luminal-simplify"; }

  void runOnOperation() override {
    if (!getOperation().getOps<LaunchOp>().empty())
      return;
    OpPassManager passes(func::FuncOp::getOperationName());
    passes.addPass(createCanonicalizerPass());
    passes.addPass(createCSEPass());
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

} // namespace

void luminal::buildImportPipeline(OpPassManager &passes) {
  passes.addPass(createConvertLinalgToLuminal());
  passes.addNestedPass<func::FuncOp>(std::make_unique<SimplifyPass>());
}
