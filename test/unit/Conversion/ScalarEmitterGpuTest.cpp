// Runs what the emitter builds for a GPU on the Vulkan and CUDA devices,
// against the meaning in f64.

#include "Luminal/Conversion/ScalarEmitter.h"

#include "Conversion/GpuRun.h"
#include "Dialect/PointwiseCases.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::test;

namespace {

constexpr int kThreads = 64;

bool touches(Operation *op, function_ref<bool(Type)> wanted) {
  auto has = [&](Value value) { return wanted(elementType(value)); };
  return llvm::any_of(op->getOperands(), has) || has(op->getResult(0));
}

/// Vulkan may take a subnormal of any float but f16 for zero.
bool mayBeFlushed(Type element, Scalar value) {
  return isa<FloatType>(element) && value.real() != 0 &&
         std::abs(value.real()) < (element.isF64() ? 0x1p-1022 : 0x1.001p-126);
}

bool isPromised(Operation *op, const Row &row) {
  for (auto [operand, value] : llvm::zip(op->getOperands(), row))
    if (mayBeFlushed(elementType(operand), value))
      return false;
  return !mayBeFlushed(elementType(op->getResult(0)), ScalarFunction(op)(row));
}

bool divides(Operation *op) {
  return isa<RecipOp, SqrtOp>(op) || calleeOf(op) == Function::Div;
}

/// The relative errors that docs/spirv.md states.
double toleranceOf(Operation *op, const Row &row) {
  Type element = elementType(op->getResult(0));
  if (!isa<FloatType>(element) || (isExact(op) && !divides(op)))
    return 0;
  double tolerance = element.isF64() ? 2e-15 : 1e-6;
  if (calleeOf(op) == Function::Pow ||
      (!element.isF64() &&
       (isa<Exp2Op>(op) || calleeOf(op) == Function::Exp))) {
    double size = std::abs(std::log(std::abs(ScalarFunction(op)(row).real())));
    tolerance *= 2 + (std::isfinite(size) ? size / 3 : 0);
  }
  return tolerance;
}

/// Gives f32 the arithmetic of graphics hardware, which lavapipe is too exact
/// to show: fused multiply-adds, and reciprocals and roots that are an ulp off.
void imitateHardware(ModuleOp module) {
  module.walk([](Operation *op) {
    if (!isa<math::FmaOp, arith::DivFOp, math::SqrtOp>(op) ||
        !op->getResult(0).getType().isF32())
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto wide = llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
      return arith::ExtFOp::create(b, b.getF64Type(), x);
    });
    auto narrow = [&](Value x) -> Value {
      return arith::TruncFOp::create(b, b.getF32Type(), x);
    };
    Value off = arith::ConstantOp::create(b, b.getF64FloatAttr(1 + 0x1p-24));
    Value result;
    if (isa<math::FmaOp>(op))
      result = narrow(math::FmaOp::create(b, wide[0], wide[1], wide[2]));
    else if (isa<math::SqrtOp>(op))
      result = narrow(
          arith::MulFOp::create(b, math::SqrtOp::create(b, wide[0]), off));
    else
      result = arith::MulFOp::create(
          b, op->getOperand(0), narrow(arith::DivFOp::create(b, off, wide[1])));
    op->replaceAllUsesWith(ValueRange(result));
    op->erase();
  });
}

class GpuScalarEmitter : public GpuRun {
protected:
  explicit GpuScalarEmitter(StringRef name = "vulkan") : GpuRun(name) {
    context.loadDialect<math::MathDialect>();
  }

  std::vector<Operation *> opsWhere(function_ref<bool(Operation *)> wanted) {
    std::vector<Operation *> ops;
    for (auto function : cases->getOps<func::FuncOp>())
      if (wanted(opOf(function)))
        ops.push_back(opOf(function));
    return ops;
  }
  static bool isOfF32(Operation *op) {
    return !touches(op, [](Type element) { return !element.isF32(); });
  }

  /// A kernel in which each thread applies `op` to one of `count` rows.
  OwningOpRef<ModuleOp> emit(Operation *op, int64_t count) {
    ImplicitLocOpBuilder b(op->getLoc(), &context);
    OwningOpRef<ModuleOp> module = ModuleOp::create(b);
    b.setInsertionPointToStart(module->getBody());
    b.setInsertionPointToStart(gpu::GPUModuleOp::create(b, "all").getBody());
    SmallVector<Type> memrefs;
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      memrefs.push_back(
          MemRefType::get(count, storageType(elementType(value))));
    auto kernel =
        gpu::GPUFuncOp::create(b, "kernel", b.getFunctionType(memrefs, {}));
    kernel.setKnownBlockSize(ArrayRef<int32_t>{kThreads, 1, 1});
    b.setInsertionPointToStart(&kernel.front());
    kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
    Value first =
        arith::MulIOp::create(b, gpu::BlockIdOp::create(b, gpu::Dimension::x),
                              arith::ConstantIndexOp::create(b, kThreads));
    Value row = arith::AddIOp::create(
        b, first, gpu::ThreadIdOp::create(b, gpu::Dimension::x));
    ScalarEmitter emitter(b, b.getLoc(), &*target.gpu);
    SmallVector<Value> operands;
    for (auto [operand, memref] :
         llvm::zip(op->getOperands(), kernel.getArguments()))
      operands.push_back(emitter.fromStorage(
          elementType(operand), memref::LoadOp::create(b, memref, row)));
    if (lastOperand)
      operands.back() = emitter.constant(lastOperand);
    Value result = emitter.toStorage(elementType(op->getResult(0)),
                                     emitter.pointwise(op, operands));
    memref::StoreOp::create(b, result, kernel.getArguments().back(), row);
    gpu::ReturnOp::create(b);
    return module;
  }

  void expectRight(Operation *op, std::vector<Row> rows, bool exactly = false) {
    llvm::erase_if(rows, [&](const Row &row) { return !isPromised(op, row); });
    auto count = static_cast<int64_t>(llvm::alignTo(rows.size(), kThreads));
    runtime::TensorType column{runtime::ElementType::I64, {count}};
    std::vector<runtime::Tensor> inputs;
    for (auto [k, operand] : llvm::enumerate(op->getOperands())) {
      inputs.push_back(must(runtime::Tensor::allocate(column)));
      ScalarType type(elementType(operand));
      for (int64_t i = 0; i < std::ssize(rows); ++i)
        type.store(inputs.back().data(), i, rows[i][k]);
    }
    OwningOpRef<ModuleOp> module = emit(op, count);
    if (likeHardware)
      imitateHardware(*module);
    runtime::Tensor results =
        run(*module, inputs, column, kThreads, count / kThreads);
    ScalarType type(elementType(op->getResult(0)));
    for (auto [i, row] : llvm::enumerate(rows)) {
      Scalar got = type.load(results.data(), static_cast<int64_t>(i));
      bool isRough = target.gpu->exactArithmetic &&
                     calleeOf(op) == Function::Tanh &&
                     elementType(op->getResult(0)).isBF16();
      double tolerance = isRough ? 0x1p-10 : toleranceOf(op, row);
      ASSERT_TRUE(agrees(op, row, got, exactly ? 0 : tolerance))
          << describe(op, row, got);
    }
  }

  /// Tries the inexact functions of one f32 on every `stride`th.
  void sweep(uint64_t stride) {
    std::vector<Row> rows;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride)
      rows.push_back(
          {Scalar::ofReal(std::bit_cast<float>(static_cast<uint32_t>(bits)))});
    std::vector<Operation *> ops = opsWhere([](Operation *op) {
      return isOfF32(op) && !isExact(op) && op->getNumOperands() == 1;
    });
    ASSERT_EQ(ops.size(), 13U);
    for (Operation *op : ops)
      expectRight(op, rows);
  }

  void expectWholeResultsExact() {
    std::vector<Row> quotients, squares, powers;
    for (int i = 1; i <= 200; ++i) {
      squares.push_back({Scalar::ofReal(i * i)});
      for (int j = -200; j <= 200; ++j)
        quotients.push_back({Scalar::ofReal(i * j), Scalar::ofReal(i)});
      for (int j = 0; j < 32 && std::pow(i, j) < 0x1p24; ++j)
        powers.push_back({Scalar::ofReal(-i), Scalar::ofReal(j)});
    }
    for (Operation *op : opsWhere(isOfF32)) {
      if (calleeOf(op) == Function::Div)
        expectRight(op, quotients, /*exactly=*/true);
      if (isa<SqrtOp>(op))
        expectRight(op, squares, /*exactly=*/true);
      if (calleeOf(op) == Function::Pow)
        expectRight(op, powers, /*exactly=*/true);
    }
  }

  OwningOpRef<ModuleOp> cases = buildPointwiseCases(context);
  bool likeHardware = false;
  /// If set, the emitter sees this constant in place of the last column.
  TypedAttr lastOperand;
};
using FullGpuScalarEmitter = GpuScalarEmitter;

TEST_F(GpuScalarEmitter, EveryOpAtEveryTypeIsRight) {
  std::vector<Operation *> ops = opsWhere([](Operation *) { return true; });
  ASSERT_GT(ops.size(), 500U);
  for (Operation *op : ops)
    expectRight(op, sampleRows(op, 2000));
}

TEST_F(GpuScalarEmitter, IsRightWithTheArithmeticOfHardware) {
  likeHardware = true;
  for (Operation *op : opsWhere(isOfF32))
    expectRight(op, sampleRows(op, 2000));
}

TEST_F(GpuScalarEmitter, WholeQuotientsRootsAndPowersAreExact) {
  likeHardware = true;
  expectWholeResultsExact();
}

TEST_F(GpuScalarEmitter, NarrowOpsNeedNoWideType) {
  target.gpu->hasF64 = target.gpu->hasI64 = false;
  auto isWide = [](Type type) { return type.getIntOrFloatBitWidth() == 64; };
  for (Operation *op :
       opsWhere([&](Operation *op) { return !touches(op, isWide); }))
    EXPECT_TRUE(succeeded(emitSpirv(*emit(op, kThreads), target)));
}

TEST_F(GpuScalarEmitter, FunctionsAreAccurate) { sweep(40009); }
TEST_F(FullGpuScalarEmitter, FunctionsAreAccurate) {
  sweep(8009);
  likeHardware = true;
  sweep(8009);
}

class PtxScalarEmitter : public GpuScalarEmitter,
                         public testing::WithParamInterface<const char *> {
protected:
  PtxScalarEmitter() : GpuScalarEmitter(GetParam()) {}
};
using FullPtxScalarEmitter = PtxScalarEmitter;

INSTANTIATE_TEST_SUITE_P(Cuda, PtxScalarEmitter, testing::Values("cuda:sm_80"));
INSTANTIATE_TEST_SUITE_P(Cuda, FullPtxScalarEmitter,
                         testing::Values("cuda:sm_75", "cuda:sm_90a"));

TEST_P(PtxScalarEmitter, EveryOpAtEveryTypeIsRight) {
  for (Operation *op : opsWhere([](Operation *) { return true; }))
    expectRight(op, sampleRows(op, 500));
}

TEST_P(PtxScalarEmitter, WholeQuotientsRootsAndPowersAreExact) {
  expectWholeResultsExact();
}

TEST_P(PtxScalarEmitter, QuotientsByConstantsAreRoundedRightly) {
  for (Operation *op :
       opsWhere([](Operation *op) { return calleeOf(op) == Function::Div; })) {
    ScalarType type(elementType(op->getResult(0)));
    for (double number : {41.0, -3.0, 0.1, 64.0, 11.3137, 1e30, 0.0}) {
      Scalar divisor = type.round(Scalar::ofReal(number));
      lastOperand = type.toAttribute(divisor);
      std::vector<Row> rows = sampleRows(op, 500);
      for (Row &row : rows)
        row.back() = divisor;
      expectRight(op, rows, /*exactly=*/true);
    }
  }
}

TEST_P(PtxScalarEmitter, FunctionsAreAccurate) { sweep(200003); }

TEST_P(FullPtxScalarEmitter, EveryOpAtEveryTypeIsRight) {
  for (Operation *op : opsWhere([](Operation *) { return true; }))
    expectRight(op, sampleRows(op, 2000));
}

} // namespace
