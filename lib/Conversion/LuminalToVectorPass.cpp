#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Conversion/Passes.h"

namespace mlir::luminal {
#define GEN_PASS_DEF_CONVERTLUMINALTOVECTOR
#include "Luminal/Conversion/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;

namespace {

struct ConvertLuminalToVectorPass
    : mlir::luminal::impl::ConvertLuminalToVectorBase<
          ConvertLuminalToVectorPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerVectorLevelDialects(registry);
  }

  void runOnOperation() override {
    llvm::Expected<Target> description = Target::lookup(target, threads);
    if (!description) {
      emitError(getOperation().getLoc(), toString(description.takeError()));
      return signalPassFailure();
    }
    if (failed(convertToVector(getOperation(), *description)))
      signalPassFailure();
  }
};

} // namespace
