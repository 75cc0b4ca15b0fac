// A scheduled module as functions for a CPU.

#include "Luminal/Conversion/LuminalToVector.h"

#include "EntryPoints.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Runtime/Tensor.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;

void mlir::luminal::registerVectorLevelDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}

FailureOr<CpuKernel> mlir::luminal::appendCpuKernel(ModuleOp module,
                                                    KernelOp kernel,
                                                    StringRef name,
                                                    const Target &target) {
  if (kernel.getWorkgroup())
    return emitError(kernel.getLoc())
           << "this kernel is scheduled for a GPU, but '" << target.name
           << "' is a CPU";
  auto b = OpBuilder::atBlockEnd(module.getBody());
  FailureOr<CpuKernel> lowered = lowerKernelToVector(b, kernel, name, target);
  if (failed(lowered))
    return failure();
  func::FuncOp function = lowered->function;
  function.setPrivate();
  // Two inputs may be one tensor, which `noalias` allows as neither is written.
  SmallVector<DictionaryAttr> attributes;
  for (BlockArgument argument : function.getArguments()) {
    NamedAttrList list(function.getArgAttrDict(argument.getArgNumber()));
    if (isa<MemRefType>(argument.getType()))
      list.set("llvm.noalias", b.getUnitAttr());
    attributes.push_back(list.getDictionary(b.getContext()));
  }
  function.setAllArgAttrs(attributes);
  return lowered;
}

static void emitCall(CpuKernel kernel, OpBuilder &b, Location loc,
                     SmallVector<Value> operands) {
  for (int64_t task : {int64_t{0}, kernel.tasks})
    operands.push_back(arith::ConstantIndexOp::create(b, loc, task));
  func::CallOp::create(b, loc, kernel.function, operands);
}

/// Each step takes an even share of the tasks and its own part of the scratch.
static Launcher launchInParallel(CpuKernel kernel, MemRefType scratch,
                                 int64_t steps) {
  auto stride = static_cast<int64_t>(
      llvm::alignToPowerOf2(kernel.scratchBytes, runtime::kAlignment));
  auto emit = [=](OpBuilder &outer, Location loc, SmallVector<Value> operands) {
    ImplicitLocOpBuilder b(loc, outer);
    auto index = [&](int64_t value) -> Value {
      return arith::ConstantIndexOp::create(b, value);
    };
    Value zero = index(0), count = index(steps), one = index(1);
    auto loop = scf::ParallelOp::create(b, zero, count, one);
    b.setInsertionPointToStart(loop.getBody());
    Value step = loop.getInductionVars().front();
    Value offset = arith::MulIOp::create(b, step, index(stride));
    operands.back() = memref::ViewOp::create(b, scratch, operands.back(),
                                             offset, ValueRange());
    Value next = arith::AddIOp::create(b, step, one);
    for (Value border : {step, next}) {
      Value scaled = arith::MulIOp::create(b, border, index(kernel.tasks));
      operands.push_back(arith::DivUIOp::create(b, scaled, count));
    }
    func::CallOp::create(b, kernel.function, operands);
  };
  return {emit, MemRefType::get({steps * stride}, scratch.getElementType())};
}

LogicalResult mlir::luminal::convertToVector(ModuleOp module,
                                             const Target &target,
                                             bool inParallel) {
  if (kindOf(target) != TargetKind::Cpu)
    return emitError(module.getLoc())
           << "target '" << target.name << "' is no CPU";
  auto lower = [&](ModuleOp output, KernelOp kernel,
                   StringRef name) -> FailureOr<Launcher> {
    FailureOr<CpuKernel> lowered =
        appendCpuKernel(output, kernel, name, target);
    if (failed(lowered))
      return failure();
    Type scratch =
        lowered->function.getArgumentTypes()[kernel.getInputs().size() + 1];
    int64_t steps = std::min(target.cores, lowered->tasks);
    if (inParallel && steps > 1)
      return launchInParallel(*lowered, cast<MemRefType>(scratch), steps);
    return Launcher{std::bind_front(emitCall, *lowered),
                    cast<MemRefType>(scratch)};
  };
  return convertToEntryPoints(module, lower);
}
