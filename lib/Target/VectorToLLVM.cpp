#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Target/CpuCompiler.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace {

/// `convert-math-to-libm` for only the functions that LLVM has no instruction
/// for. `convert-math-to-llvm` would lose `log1p` and `expm1` of small values.
struct CallLibm : PassWrapper<CallLibm, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CallLibm)
  StringRef getArgument() const override { return "luminal-call-libm"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    createConvertMathToLibmPass()->getDependentDialects(registry);
    registry.insert<math::MathDialect>();
  }

  void runOnOperation() override {
    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    target.addIllegalOp<math::Log1pOp, math::ExpM1Op, math::ErfOp, math::ErfcOp,
                        math::TanOp, math::TanhOp, math::AtanOp, math::Atan2Op,
                        math::PowFOp, math::CbrtOp, math::AsinhOp,
                        math::AcoshOp, math::AtanhOp>();
    RewritePatternSet patterns(&getContext());
    populateMathToLibmConversionPatterns(patterns);
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> mlir::luminal::createCallLibmPass() {
  return std::make_unique<CallLibm>();
}

void mlir::luminal::buildVectorToLLVMPipeline(OpPassManager &passes) {
  passes.addPass(createCallLibmPass());
  passes.addPass(
      createConvertVectorToLLVMPass({.force32BitVectorIndices = false}));
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createFinalizeMemRefToLLVMConversionPass());
  passes.addPass(createConvertFuncToLLVMPass({.useBarePtrCallConv = true}));
  passes.addPass(createArithToLLVMConversionPass());
  passes.addPass(createConvertControlFlowToLLVMPass());
  passes.addPass(createUBToLLVMConversionPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
}

void mlir::luminal::registerCpuTargetDialects(DialectRegistry &registry) {
  OpPassManager passes(ModuleOp::getOperationName());
  buildVectorToLLVMPipeline(passes);
  passes.getDependentDialects(registry);
  registerVectorLevelDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}
