// Runs what the emitter builds on this machine, against the meaning in f64.

#include "Luminal/Conversion/ScalarEmitter.h"

#include "Dialect/PointwiseCases.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/TargetSelect.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::test;

namespace {

constexpr int kLanes = 8;
/// Three operands and the result.
using Buffers = uint64_t[4][kLanes];
using Code = void(void *, void *, void *, void *);

/// Machine code for some of the pointwise cases, on scalars and on vectors.
class EmittedCases {
public:
  explicit EmittedCases(function_ref<bool(Operation *)> wanted) {
    context.loadDialect<arith::ArithDialect, math::MathDialect, scf::SCFDialect,
                        vector::VectorDialect, LLVM::LLVMDialect>();
    OwningOpRef<ModuleOp> module = ModuleOp::create(cases->getLoc());
    for (auto function : cases->getOps<func::FuncOp>())
      if (wanted(opOf(function))) {
        ops.push_back(opOf(function));
        emit(*module, ops.back(), 1);
        emit(*module, ops.back(), kLanes);
      }
    compile(*module);
  }

  ArrayRef<Operation *> getOps() const { return ops; }

  std::vector<Scalar> run(Operation *op, int lanes, ArrayRef<Row> rows) {
    auto *code = llvm::cantFail(jit->lookup(nameOf(op, lanes))).toPtr<Code>();
    ScalarType result(elementType(op->getResult(0)));
    std::vector<Scalar> results;
    for (; !rows.empty();
         rows = rows.drop_front(std::min<size_t>(lanes, rows.size()))) {
      alignas(64) Buffers buffers = {};
      ArrayRef<Row> batch = rows.take_front(lanes);
      for (unsigned k = 0; k < op->getNumOperands(); ++k) {
        ScalarType type(elementType(op->getOperand(k)));
        for (int i = 0; i < std::ssize(batch); ++i)
          type.store(buffers[k], i, batch[i][k]);
      }
      code(buffers[0], buffers[1], buffers[2], buffers[3]);
      for (int i = 0; i < std::ssize(batch); ++i)
        results.push_back(result.load(buffers[3], i));
    }
    return results;
  }

private:
  static std::string nameOf(Operation *op, int lanes) {
    return cast<func::FuncOp>(op->getParentOp()).getName().str() + "x" +
           std::to_string(lanes);
  }

  static void emit(ModuleOp module, Operation *op, int lanes) {
    auto b = OpBuilder::atBlockEnd(module.getBody());
    Location loc = module.getLoc();
    SmallVector<Type> pointers(4, b.getType<LLVM::LLVMPointerType>());
    auto function = func::FuncOp::create(b, loc, nameOf(op, lanes),
                                         b.getFunctionType(pointers, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    ScalarEmitter emitter(b, loc);
    SmallVector<Value> operands;
    for (auto [operand, pointer] :
         llvm::zip(op->getOperands(), function.getArguments())) {
      Type type = storageType(elementType(operand));
      Value stored = LLVM::LoadOp::create(
          b, loc, lanes > 1 ? VectorType::get(lanes, type) : type, pointer);
      operands.push_back(emitter.fromStorage(elementType(operand), stored));
    }
    Value result = emitter.toStorage(elementType(op->getResult(0)),
                                     emitter.pointwise(op, operands));
    LLVM::StoreOp::create(b, loc, result, function.getArguments().back());
    func::ReturnOp::create(b, loc);
  }

  void compile(ModuleOp module) {
    PassManager passes(&context);
    passes.addPass(createConvertMathToLLVMPass());
    passes.addPass(createConvertMathToLibmPass());
    passes.addPass(createSCFToControlFlowPass());
    passes.addPass(createConvertVectorToLLVMPass());
    passes.addPass(createArithToLLVMConversionPass());
    passes.addPass(createConvertFuncToLLVMPass());
    passes.addPass(createConvertControlFlowToLLVMPass());
    ASSERT_TRUE(succeeded(passes.run(module)));
    registerBuiltinDialectTranslation(context);
    registerLLVMDialectTranslation(context);
    auto llvmContext = std::make_unique<llvm::LLVMContext>();
    auto translated = translateModuleToLLVMIR(module, *llvmContext);
    ASSERT_TRUE(translated);
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    jit = llvm::cantFail(llvm::orc::LLJITBuilder().create());
    llvm::cantFail(
        jit->addIRModule({std::move(translated), std::move(llvmContext)}));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> cases = buildPointwiseCases(context);
  std::vector<Operation *> ops;
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

double toleranceOf(Operation *op) {
  if (isExact(op))
    return 0;
  return elementType(op->getResult(0)).isF64() ? 1e-15 : 1e-6;
}

bool isPolynomial(Operation *op) {
  using enum Function;
  return elementType(op->getResult(0)).isF32() &&
         (isa<Exp2Op, Log2Op, SinOp>(op) ||
          llvm::is_contained({Exp, Expm1, Log, Log1p, Cos, Tanh, Erf},
                             calleeOf(op)));
}

void expectRight(Operation *op, ArrayRef<Row> rows, ArrayRef<Scalar> results) {
  double tolerance = toleranceOf(op);
  for (auto [row, got] : llvm::zip_equal(rows, results))
    ASSERT_TRUE(agrees(op, row, got, tolerance)) << describe(op, row, got);
}

/// Every `stride`th f32.
void sweepPolynomials(uint64_t stride) {
  EmittedCases emitted(isPolynomial);
  ASSERT_EQ(emitted.getOps().size(), 10U);
  std::vector<Row> rows;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride)
    rows.push_back(
        {Scalar::ofReal(std::bit_cast<float>(static_cast<uint32_t>(bits)))});
  for (Operation *op : emitted.getOps()) {
    std::vector<Scalar> results = emitted.run(op, kLanes, rows);
    expectRight(op, rows, results);
    if (isa<SinOp>(op) ||
        llvm::is_contained({Function::Cos, Function::Tanh, Function::Erf},
                           calleeOf(op)))
      EXPECT_TRUE(llvm::none_of(
          results, [](Scalar y) { return std::abs(y.real()) > 1; }));
  }
}

TEST(ScalarEmitter, EveryOpAtEveryTypeIsRightInEachLane) {
  EmittedCases emitted([](Operation *) { return true; });
  ASSERT_GT(emitted.getOps().size(), 500U);
  for (Operation *op : emitted.getOps()) {
    std::vector<Row> rows = sampleRows(op, 500);
    std::vector<Scalar> vectors = emitted.run(op, kLanes, rows);
    expectRight(op, rows, vectors);
    bool isFloat = isa<FloatType>(elementType(op->getResult(0)));
    for (auto [row, lane, scalar] :
         llvm::zip(rows, vectors, emitted.run(op, 1, rows)))
      ASSERT_TRUE(lane == scalar || (isFloat && std::isnan(lane.real()) &&
                                     std::isnan(scalar.real())))
          << describe(op, row, scalar);
  }
}

TEST(ScalarEmitter, PowersOfTwoAreExact) {
  EmittedCases emitted([](Operation *op) {
    return isPolynomial(op) && isa<Exp2Op, Log2Op>(op);
  });
  std::vector<Row> exponents, powers;
  for (int n = -149; n < 128; ++n) {
    exponents.push_back({Scalar::ofReal(n)});
    powers.push_back({Scalar::ofReal(std::ldexp(1, n))});
  }
  for (Operation *op : emitted.getOps()) {
    ArrayRef<Row> rows = isa<Exp2Op>(op) ? exponents : powers;
    for (auto [row, got] : llvm::zip(rows, emitted.run(op, kLanes, rows)))
      ASSERT_TRUE(agrees(op, row, got, 0)) << describe(op, row, got);
  }
}

TEST(ScalarEmitter, PolynomialsAreAccurate) { sweepPolynomials(20011); }
TEST(FullScalarEmitter, PolynomialsAreAccurate) { sweepPolynomials(1009); }

} // namespace
