#include "../ScalarEmitterLanes.h"
#include "Vendor.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

class Amd : public Vendor {
public:
  explicit Amd(const Target &target) : target(target) {}

  unsigned stackSpace() const override { return 5; }

  void markKernel(LLVM::LLVMFuncOp function, int32_t threads) const override {
    Builder b(function);
    function->setAttr(ROCDL::ROCDLDialect::getKernelFuncAttrName(),
                      b.getUnitAttr());
    function->setAttr(ROCDL::ROCDLDialect::getReqdWorkGroupSizeAttrName(),
                      b.getDenseI32ArrayAttr({threads, 1, 1}));
    function->setAttr(ROCDL::ROCDLDialect::getFlatWorkGroupSizeAttrName(),
                      b.getStringAttr(Twine(threads) + "," + Twine(threads)));
  }

  Value uniform(ImplicitLocOpBuilder &b, Value value) const override {
    return ROCDL::ReadfirstlaneOp::create(b, value.getType(), value);
  }

  Value roundPair(ImplicitLocOpBuilder &, Type, Value, Value) const override {
    return {};
  }

  std::optional<SmallVector<Value>> emit(ImplicitLocOpBuilder &b,
                                         Operation *op) const override {
    if (isa<gpu::BarrierOp>(op)) {
      LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "workgroup");
      ROCDL::SBarrierOp::create(b);
      LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "workgroup");
      return SmallVector<Value>();
    }
    if (op->getNumResults() != 1 || !op->getResult(0).getType().isF32())
      return std::nullopt;
    if (isa<math::Exp2Op>(op))
      return {{callIntrinsic(b, "llvm.amdgcn.exp2", b.getF32Type(),
                             op->getOperands())}};
    if (isa<math::TanhOp>(op))
      return {{emitTanh(
          Lanes(b, b.getLoc(), op->getOperand(0), Arithmetic::ExactGpu))}};
    return std::nullopt;
  }

  void populatePatterns(const LLVMTypeConverter &converter,
                        RewritePatternSet &patterns,
                        ConversionTarget &legal) const override {
    legal.addLegalDialect<ROCDL::ROCDLDialect>();
    // The pattern of a shuffle emits arith ops.
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    populateGpuToROCDLConversionPatterns(
        converter, patterns, gpu::amd::Runtime::HIP,
        amdgpu::Chipset::parse(target.processor).value_or(amdgpu::Chipset()));
  }

private:
  const Target &target;
};

} // namespace

void luminal::loadRocdl(MLIRContext &context) {
  context.loadDialect<ROCDL::ROCDLDialect>();
}

std::unique_ptr<Vendor> luminal::createAmd(const Target &target) {
  return std::make_unique<Amd>(target);
}
