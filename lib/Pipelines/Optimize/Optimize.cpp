// Compiles the islands of a module in a module of their own, and brings the
// kernels back behind functions on tensors.

#include "Luminal/Pipelines/Optimize.h"

#include "Islands.h"
#include "Luminal/Conversion/LuminalToVector.h"
#include "Luminal/Dialect/Ops.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Pipelines/Import.h"
#include "Luminal/Runtime/Tensor.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Target/Placement.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::luminal;
using bufferization::BufferizationDialect;

/// Nothing runs at load in another compiler's program, so the search must pay
/// for all packing in each run.
constexpr StringLiteral kLoadRule = "store-constant";

static MemRefType bufferFor(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? MemRefType::get(tensor.getShape(), tensor.getElementType())
                : MemRefType::get({}, type);
}

/// `buffer` as the `flat` memref that a kernel takes. No upstream op gives a
/// memref another element type, but the two lower to the same descriptor, so
/// `reconcile-unrealized-casts` removes the cast.
static Value flatten(ImplicitLocOpBuilder &b, Value buffer, Type flat) {
  auto type = cast<MemRefType>(buffer.getType());
  int64_t count = type.getNumElements();
  if (type.getRank() != 1)
    buffer = memref::ReinterpretCastOp::create(
        b, MemRefType::get({count}, type.getElementType()), buffer,
        /*offset=*/0, ArrayRef<int64_t>{count}, ArrayRef<int64_t>{1});
  if (buffer.getType() == flat)
    return buffer;
  return UnrealizedConversionCastOp::create(b, flat, buffer).getResult(0);
}

/// Writes a function of `type` around `run`, an entry point of
/// `convert-luminal-to-vector`. It owns no state, so threads may share it.
static void emitWrapper(StringRef name, FunctionType type, func::FuncOp run) {
  ImplicitLocOpBuilder b(run.getLoc(), run);
  auto wrapper = func::FuncOp::create(b, name, type);
  wrapper.setPrivate();
  // Bufferization takes a tensor to be read at its `to_buffer`. Once inlined,
  // that op could be hoisted or merged, away from the call that does read it.
  wrapper.setNoInline(true);
  b.setInsertionPointToStart(wrapper.addEntryBlock());

  SmallVector<Value> buffers;
  for (BlockArgument argument : wrapper.getArguments()) {
    MemRefType buffer = bufferFor(argument.getType());
    if (!isa<TensorType>(argument.getType())) {
      buffers.push_back(memref::AllocaOp::create(b, buffer));
      memref::StoreOp::create(b, argument, buffers.back(), ValueRange());
      continue;
    }
    wrapper.setArgAttr(argument.getArgNumber(),
                       BufferizationDialect::kBufferLayoutAttrName,
                       AffineMapAttr::get(buffer.getLayout().getAffineMap()));
    buffers.push_back(bufferization::ToBufferOp::create(b, buffer, argument,
                                                        /*read_only=*/true));
  }
  IntegerAttr alignment = b.getI64IntegerAttr(runtime::kAlignment);
  for (Type result : type.getResults())
    buffers.push_back(memref::AllocOp::create(b, bufferFor(result), alignment));
  auto arena = memref::AllocOp::create(
      b, cast<MemRefType>(run.getArgumentTypes().back()), alignment);

  SmallVector<Value> operands;
  for (auto [buffer, flat] : llvm::zip(buffers, run.getArgumentTypes()))
    operands.push_back(flatten(b, buffer, flat));
  operands.push_back(arena);
  func::CallOp::create(b, run, operands);
  for (Operation *op : std::initializer_list<Operation *>{
           arena, memref::DeallocOp::create(b, arena)})
    op->setAttr(BufferizationDialect::kManualDeallocation, b.getUnitAttr());

  SmallVector<Value> results;
  for (auto [result, buffer] :
       llvm::zip(type.getResults(),
                 ArrayRef(buffers).take_back(type.getNumResults())))
    results.push_back(bufferization::ToTensorOp::create(
        b, result, buffer, /*restrict=*/true, /*writable=*/true));
  func::ReturnOp::create(b, results);
}

/// A prefix that no symbol of `module` starts with.
static std::string unusedPrefix(ModuleOp module) {
  for (int number = 0;; ++number) {
    std::string prefix =
        number ? "luminal" + std::to_string(number) + "_" : "luminal_";
    if (llvm::none_of(module.getOps(), [&](Operation &op) {
          auto name =
              op.getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
          return name && name.strref().starts_with(prefix);
        }))
      return prefix;
  }
}

static bool isDeclaration(Operation *op) {
  auto function = dyn_cast<func::FuncOp>(op);
  return function && function.isDeclaration();
}

/// Makes all that `kernels` defines private, and puts `prefix` before it.
static void addPrefix(ModuleOp kernels, StringRef prefix) {
  DenseMap<StringAttr, StringAttr> names;
  for (auto symbol : kernels.getOps<SymbolOpInterface>()) {
    if (isDeclaration(symbol))
      continue;
    StringRef name = symbol.getName();
    name.consume_front("luminal_");
    auto renamed = StringAttr::get(kernels.getContext(), prefix + name);
    names[symbol.getNameAttr()] = renamed;
    symbol.setName(renamed);
    symbol.setPrivate();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr use) {
    StringAttr renamed = names.lookup(use.getAttr());
    return renamed ? FlatSymbolRefAttr::get(renamed) : use;
  });
  replacer.recursivelyReplaceElementsIn(kernels);
}

/// Moves everything to the end of `module`, which may already declare a
/// function of the C library that a kernel calls.
static LogicalResult merge(ModuleOp kernels, ModuleOp module) {
  SymbolTable symbols(module);
  for (Operation &op : llvm::make_early_inc_range(kernels.getOps())) {
    StringAttr name = SymbolTable::getSymbolName(&op);
    Operation *present = symbols.lookup(name);
    if (!present) {
      op.moveBefore(module.getBody(), module.getBody()->end());
    } else if (!isDeclaration(present) ||
               cast<func::FuncOp>(present).getFunctionType() !=
                   cast<func::FuncOp>(op).getFunctionType()) {
      return emitError(present->getLoc())
             << "a kernel calls " << name
             << " of the C library, which this symbol hides: rename it";
    }
  }
  return success();
}

/// Respells the constants that ops outside the islands read. Any other op of
/// Luminal's is an error, as the next compiler does not know it.
static LogicalResult removeLuminalOps(ModuleOp module) {
  WalkResult walked = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != module && op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (!isa_and_present<LuminalDialect>(op->getDialect()))
      return WalkResult::advance();
    auto constant = dyn_cast<ConstantOp>(op);
    if (!constant || !arith::ConstantOp::isBuildableWith(constant.getValue(),
                                                         constant.getType())) {
      emitError(op->getLoc()) << "'" << op->getName()
                              << "' is in no kernel, and has no upstream form";
      return WalkResult::interrupt();
    }
    OpBuilder b(op);
    op->replaceAllUsesWith(
        arith::ConstantOp::create(b, op->getLoc(), constant.getValue()));
    op->erase();
    return WalkResult::skip();
  });
  module->removeAttr(LuminalDialect::kVersionAttr);
  return failure(walked.wasInterrupted());
}

namespace {

class OptimizePass : public PassWrapper<OptimizePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OptimizePass)

  explicit OptimizePass(ProfilePassOptions given) : options(std::move(given)) {
    options.partitions = true;
    options.disabledRules.push_back(kLoadRule.str());
  }

  StringRef getArgument() const override { return "luminal-optimize"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager passes(ModuleOp::getOperationName());
    buildScheduling(passes);
    passes.addPass(createCallLibmPass());
    passes.getDependentDialects(registry);
    registerVectorLevelDialects(registry);
    registry.insert<BufferizationDialect>();
  }

  void runOnOperation() override {
    if (failed(optimize(getOperation())) ||
        failed(removeLuminalOps(getOperation())))
      signalPassFailure();
  }

private:
  void buildScheduling(OpPassManager &passes) const {
    buildImportPipeline(passes);
    passes.addPass(createProfilePass(options));
  }

  LogicalResult compile(ModuleOp kernels, const Target &target) {
    PassManager scheduling(&getContext()), lowering(&getContext());
    buildScheduling(scheduling);
    lowering.addPass(createCallLibmPass());
    return failure(
        failed(scheduling.run(kernels)) ||
        failed(convertToVector(kernels, target, /*inParallel=*/true)) ||
        failed(lowering.run(kernels)));
  }

  LogicalResult optimize(ModuleOp module);

  ProfilePassOptions options;
};

} // namespace

LogicalResult OptimizePass::optimize(ModuleOp module) {
  llvm::Expected<Placement> placement =
      Placement::choose(options.target, options.device, options.threads);
  if (!placement)
    return emitError(module.getLoc(), toString(placement.takeError()));
  if (placement->target.gpu)
    return emitError(module.getLoc())
           << "luminal-optimize writes code only for CPUs, and '"
           << placement->target.name
           << "' is a GPU: compile the whole module with luminal-to-nvvm, "
              "luminal-to-rocdl or luminal-to-spirv";
  if (kindOf(placement->target) == TargetKind::Plugin)
    return emitError(module.getLoc())
           << "luminal-optimize writes code only for CPUs, and '"
           << placement->target.name << "' is a plugin's device";

  std::string prefix = unusedPrefix(module);
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(module.getLoc());
  SmallVector<std::pair<std::string, FunctionType>> signatures;
  // From the last, so that an island that only dead ones read is dead too.
  std::vector<SmallVector<Operation *>> islands = findIslands(module);
  for (size_t number = islands.size(); number-- > 0;) {
    Island island(islands[number]);
    if (island.outputs.empty()) {
      for (Operation *op : llvm::reverse(island.ops))
        op->erase();
      continue;
    }
    std::string name = "island" + std::to_string(number);
    func::FuncOp function = island.outline(name);
    kernels->getBody()->push_front(function);
    signatures.emplace_back(name, function.getFunctionType());
    island.replaceByCall(prefix + name);
  }
  if (failed(compile(*kernels, placement->target)))
    return failure();

  SymbolTable symbols(*kernels);
  for (auto &[name, type] : signatures) {
    auto load = symbols.lookup<func::FuncOp>("luminal_load_" + name);
    if (!load.front().without_terminator().empty())
      return emitError(load.getLoc(), "a kernel was scheduled to run at load");
    symbols.erase(load);
    symbols.erase(symbols.lookup("luminal_arena_bytes_" + name));
    emitWrapper(name, type,
                symbols.lookup<func::FuncOp>("luminal_run_" + name));
  }
  addPrefix(*kernels, prefix);
  return merge(*kernels, module);
}

void mlir::luminal::buildOptimizePipeline(OpPassManager &passes,
                                          const ProfilePassOptions &options) {
  passes.addPass(std::make_unique<OptimizePass>(options));
}
