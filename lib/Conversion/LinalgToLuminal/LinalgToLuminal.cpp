// The pass: which functions are converted, and what becomes of the module.

#include "Importer.h"
#include "LeftoverOps.h"

#include "Luminal/Conversion/BoundDimensions.h"
#include "Luminal/Conversion/LinalgToLuminal.h"
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Transforms/Stages.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::luminal {
#define GEN_PASS_DEF_CONVERTLINALGTOLUMINAL
#include "Luminal/Conversion/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

/// On a function of `luminal` ops, asks for it to be converted like any other.
constexpr StringLiteral kSimplifyAttr = "luminal.simplify";

static OpPassManager tosaPipeline() {
  OpPassManager passes(ModuleOp::getOperationName());
  passes.addNestedPass<func::FuncOp>(createTosaToSCFPass());
  tosa::addTosaToLinalgPasses(passes, {}, {}, std::nullopt);
  passes.addNestedPass<func::FuncOp>(
      createTosaToArithPass({.includeApplyRescale = true}));
  passes.addNestedPass<func::FuncOp>(createTosaToTensorPass());
  return passes;
}

void luminal::registerFrontendDialects(DialectRegistry &registry) {
  // These passes bring linalg, tensor, arith, math and scf.
  tosaPipeline().getDependentDialects(registry);
  registry
      .insert<affine::AffineDialect, cf::ControlFlowDialect,
              complex::ComplexDialect, func::FuncDialect, index::IndexDialect,
              ml_program::MLProgramDialect, stablehlo::StableHloDialect,
              tm_tensor::TmTensorDialect, tosa::TosaDialect, ub::UBDialect>();
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
}

bool luminal::isFrontendLeftover(Operation *op) {
  return isa_and_present<stablehlo::StableHloDialect,
                         tm_tensor::TmTensorDialect>(op->getDialect());
}

static bool usesTosa(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isa<tosa::TosaOp>(op) ? WalkResult::interrupt()
                                     : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult luminal::lowerTosa(ModuleOp module) {
  if (!usesTosa(module))
    return success();
  auto passes = PassManager::on<ModuleOp>(module.getContext());
  static_cast<OpPassManager &>(passes) = tosaPipeline();
  return passes.run(module);
}

static LogicalResult boundAsDeclared(func::FuncOp function) {
  FailureOr<Dimensions> dimensions = findDimensions(function, {});
  if (failed(dimensions))
    return failure();
  FailureOr<SizeRanges> ranges = declaredRanges(function, *dimensions);
  return success(succeeded(ranges) &&
                 succeeded(boundFunction(function, *dimensions, *ranges)));
}

/// The tensor that stands for an argument: a scalar becomes one of rank 0.
static FailureOr<RankedTensorType> argumentType(func::FuncOp function,
                                                BlockArgument argument) {
  Type type = argument.getType();
  Location loc = isa<UnknownLoc>(argument.getLoc()) ? function.getLoc()
                                                    : argument.getLoc();
  std::string subject = llvm::formatv(
      "argument {0} of @{1}", argument.getArgNumber(), function.getName());
  if (failed(checkType(type, loc, subject)))
    return failure();
  auto tensor = dyn_cast<TensorType>(type);
  if (tensor && !tensor.hasStaticShape())
    return emitError(loc) << "cannot convert " << subject << ": " << type
                          << " has a dynamic size";
  return RankedTensorType::get(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                               convertElementType(type));
}

static bool holdsOnlyLuminalOps(func::FuncOp function) {
  return function.getBody().hasOneBlock() &&
         llvm::all_of(function.front(), [](Operation &op) {
           return isa<func::ReturnOp>(op) ||
                  isa_and_present<LuminalDialect>(op.getDialect());
         });
}

static void eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {

/// A function's new body, kept aside while others may still call the old one.
struct Converted {
  func::FuncOp function;
  std::unique_ptr<Block> body;
  /// The names of the weights that the body takes after the old arguments.
  SmallVector<StringAttr> parameters;

  void install();
};

struct ConvertLinalgToLuminalPass
    : luminal::impl::ConvertLinalgToLuminalBase<ConvertLinalgToLuminalPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LuminalDialect>();
    tosaPipeline().getDependentDialects(registry);
  }
  void runOnOperation() override {
    if (failed(convertModule(getOperation())))
      return signalPassFailure();
    LuminalDialect::stampVersion(getOperation());
  }
  LogicalResult convertModule(ModuleOp module);
};

} // namespace

void Converted::install() {
  Builder builder(function.getContext());
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (StringAttr name : parameters)
    attributes.push_back(
        builder.getDictionaryAttr(builder.getNamedAttr(kParameterAttr, name)));
  function.setFunctionType(builder.getFunctionType(
      body->getArgumentTypes(), body->back().getOperandTypes()));
  function.setAllArgAttrs(attributes);
  function->removeAttr(kSimplifyAttr);
  function.eraseBody();
  function.getBody().push_back(body.release());
}

/// Gives no body for a function that needs no change.
static FailureOr<Converted> convert(func::FuncOp function, SymbolTable &symbols,
                                    int64_t opLimit) {
  Converted converted{function, std::make_unique<Block>()};
  Block &body = *converted.body;
  Arrays arguments;
  for (BlockArgument argument : function.getArguments()) {
    FailureOr<RankedTensorType> type = argumentType(function, argument);
    if (failed(type))
      return failure();
    arguments.push_back(Array::of(body.addArgument(*type, argument.getLoc())));
  }
  if (holdsOnlyLuminalOps(function) && !function->hasAttr(kSimplifyAttr) &&
      llvm::equal(body.getArgumentTypes(), function.getArgumentTypes()))
    return Converted{function};

  Operation &end = function.getBody().back().back();
  Importer importer(body,
                    NameLoc::get(end.getName().getIdentifier(), end.getLoc()),
                    symbols, opLimit);
  Results results = importer.call(function, function, arguments);
  if (failed(results))
    return failure();
  auto values = llvm::map_to_vector(*results, [&](const Array &result) {
    return importer.builder.materialize(result);
  });
  OpBuilder builder(function.getContext());
  builder.setInsertionPointToEnd(&body);
  func::ReturnOp::create(builder, end.getLoc(), values);
  eraseUnusedOps(body);
  llvm::append_range(converted.parameters, importer.getParameters().keys());
  return converted;
}

LogicalResult ConvertLinalgToLuminalPass::convertModule(ModuleOp module) {
  if (usesTosa(module)) {
    OpPassManager passes = tosaPipeline();
    if (failed(runPipeline(passes, module)))
      return failure();
  }
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && hasDynamicArguments(function) &&
        failed(boundAsDeclared(function)))
      return failure();
  int64_t opLimit = kMaxAddedOps;
  module.walk([&](Operation *) { ++opLimit; });

  SymbolTable symbols(module);
  SmallVector<Converted> bodies;
  SmallVector<Operation *> unneeded;
  for (Operation &op : module.getOps()) {
    auto function = dyn_cast<func::FuncOp>(op);
    if (function && function.isPublic()) {
      FailureOr<Converted> converted = convert(function, symbols, opLimit);
      if (failed(converted))
        return failure();
      if (converted->body)
        bodies.push_back(std::move(*converted));
    } else if (function || isa<ml_program::GlobalOp>(op)) {
      unneeded.push_back(&op);
    } else if (!isa_and_present<LuminalDialect>(op.getDialect())) {
      return refuse(&op) << "it is outside any function";
    }
  }
  for (Converted &converted : bodies)
    converted.install();
  for (Operation *op : unneeded)
    op->erase();
  return success();
}
