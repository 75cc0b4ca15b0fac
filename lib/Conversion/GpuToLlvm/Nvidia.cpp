#include "Luminal/Dialect/TargetKind.h"
#include "Vendor.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

class Nvidia : public Vendor {
public:
  explicit Nvidia(const Target &target) : target(target) {}

  unsigned stackSpace() const override { return 0; }

  void markKernel(LLVM::LLVMFuncOp function, int32_t threads) const override {
    Builder b(function);
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                      b.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                      b.getDenseI32ArrayAttr({threads, 1, 1}));
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      if (function.getArgAttr(i, LLVM::LLVMDialect::getByValAttrName()))
        function.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(),
                            b.getUnitAttr());
  }

  /// ptxas knows that a shuffle from one lane is uniform.
  Value uniform(ImplicitLocOpBuilder &b, Value value) const override {
    auto number = [&](int32_t n) -> Value {
      return arith::ConstantOp::create(b, b.getI32IntegerAttr(n));
    };
    return callIntrinsic(b, "llvm.nvvm.shfl.sync.idx.i32", value.getType(),
                         {number(-1), value, number(0), number(31)});
  }

  Value roundPair(ImplicitLocOpBuilder &b, Type element, Value low,
                  Value high) const override {
    if (computeCapability(target) < 80)
      return {};
    Value pair = callIntrinsic(b,
                               element.isBF16() ? "llvm.nvvm.ff2bf16x2.rn"
                                                : "llvm.nvvm.ff2f16x2.rn",
                               VectorType::get(2, element), {high, low});
    return LLVM::BitcastOp::create(b, b.getI32Type(), pair);
  }

  std::optional<SmallVector<Value>> emit(ImplicitLocOpBuilder &b,
                                         Operation *op) const override {
    if (op->getNumResults() != 1 || !op->getResult(0).getType().isF32())
      return std::nullopt;
    auto call = [&](StringRef name) {
      return callIntrinsic(b, name, b.getF32Type(), op->getOperands().back());
    };
    if (isa<math::Exp2Op>(op))
      return {{call("llvm.nvvm.ex2.approx.ftz")}};
    if (isa<math::RsqrtOp>(op))
      return {{call("llvm.nvvm.rsqrt.approx.f")}};
    if (isa<math::TanhOp>(op))
      return {{LLVM::TanhOp::create(b, op->getOperand(0),
                                    LLVM::FastmathFlags::afn)}};
    if (auto division = dyn_cast<arith::DivFOp>(op);
        division && division.getFastmath() == arith::FastMathFlags::afn)
      return {{arith::MulFOp::create(b, division.getLhs(),
                                     call("llvm.nvvm.rcp.approx.ftz.f"))}};
    return std::nullopt;
  }

  void populatePatterns(const LLVMTypeConverter &converter,
                        RewritePatternSet &patterns,
                        ConversionTarget &legal) const override {
    populateGpuToNVVMConversionPatterns(converter, patterns);
    populateNVVMToLLVMConversionPatterns(patterns);
    // An op that LLVM has no intrinsic for becomes inline PTX.
    legal.addDynamicallyLegalDialect<NVVM::NVVMDialect>([](Operation *op) {
      auto ptx = dyn_cast<NVVM::BasicPtxBuilderInterface>(op);
      return !ptx || ptx.hasIntrinsic();
    });
  }

private:
  const Target &target;
};

} // namespace

void luminal::loadNvvm(MLIRContext &context) {
  context.loadDialect<NVVM::NVVMDialect>();
}

std::unique_ptr<Vendor> luminal::createNvidia(const Target &target) {
  return std::make_unique<Nvidia>(target);
}
