#include "Islands.h"

#include "Luminal/Conversion/LinalgToLuminal.h"
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "mlir/IR/RegionKindInterface.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/DepthFirstIterator.h"

#include <thread>

using namespace mlir;
using namespace mlir::luminal;

/// A longer table stays where it is and becomes an input, so that weights are
/// not held twice.
constexpr int64_t kMostCopiedElements = 4096;

static bool isCopied(Operation *op) {
  if (!op)
    return false;
  if (isa<tensor::EmptyOp, tensor::SplatOp, linalg::FillOpInterface>(op))
    return op->getNumResults() == 1 &&
           llvm::all_of(op->getOperands(), [](Value operand) {
             // A chain of fills would make this recursion as deep as itself.
             Operation *source = operand.getDefiningOp();
             return !isa_and_present<linalg::FillOpInterface>(source) &&
                    isCopied(source);
           });
  Attribute value;
  if (!matchPattern(op, m_Constant(&value)))
    return false;
  auto table = dyn_cast<DenseElementsAttr>(value);
  return isa<IntegerAttr, FloatAttr>(value) ||
         (table && (table.isSplat() || table.size() <= kMostCopiedElements));
}

/// The operands of `op`, and what its regions read from outside.
static llvm::SetVector<Value> valuesReadBy(Operation *op) {
  llvm::SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

static void addCopy(Operation *op, llvm::SetVector<Operation *> &copied) {
  for (Value operand : op->getOperands())
    addCopy(operand.getDefiningOp(), copied);
  copied.insert(op);
}

Island::Island(ArrayRef<Operation *> members) : ops(members) {
  DenseSet<Operation *> inside(llvm::from_range, ops);
  Block *block = ops.front()->getBlock();
  auto isOutside = [&](Operation *user) {
    return !inside.contains(block->findAncestorOpInBlock(*user));
  };
  for (Operation *op : ops) {
    for (Value value : valuesReadBy(op)) {
      Operation *source = value.getDefiningOp();
      if (inside.contains(source))
        continue;
      if (isCopied(source))
        addCopy(source, copied);
      else
        inputs.insert(value);
    }
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), isOutside))
        outputs.push_back(result);
  }
}

Location Island::getLoc() const {
  return FusedLoc::get(
      ops.front()->getContext(),
      llvm::map_to_vector(ops, [](Operation *op) { return op->getLoc(); }));
}

func::FuncOp Island::outline(StringRef name) const {
  OpBuilder b(ops.front()->getContext());
  auto function = func::FuncOp::create(
      ops.back()->getLoc(), name,
      b.getFunctionType(ValueRange(inputs.getArrayRef()).getTypes(),
                        ValueRange(outputs).getTypes()));
  b.setInsertionPointToStart(function.addEntryBlock());
  IRMapping copies;
  copies.map(inputs, function.getArguments());
  for (Operation *op : llvm::concat<Operation *const>(copied, ops))
    b.clone(*op, copies);
  func::ReturnOp::create(b, function.getLoc(),
                         llvm::map_to_vector(outputs, [&](Value output) {
                           return copies.lookup(output);
                         }));
  return function;
}

/// The input that `output` overwrites in destination-passing style, if any.
static Value findDestination(Value output,
                             const llvm::SetVector<Value> &inputs) {
  while (!inputs.contains(output)) {
    auto op = output.getDefiningOp<DestinationStyleOpInterface>();
    if (!op)
      return nullptr;
    output = op.getTiedOpOperand(cast<OpResult>(output))->get();
  }
  return output;
}

void Island::replaceByCall(StringRef name) {
  OpBuilder b(ops.back());
  auto call = func::CallOp::create(
      b, getLoc(), name, ValueRange(outputs).getTypes(), inputs.getArrayRef());
  // Bufferization wants a loop to yield the buffers that it was given.
  bool inLoop = call->getParentOfType<LoopLikeOpInterface>() != nullptr;
  for (auto [output, result] : llvm::zip_equal(outputs, call.getResults())) {
    Value replacement = result;
    if (Value old = inLoop ? findDestination(output, inputs) : nullptr)
      replacement = linalg::CopyOp::create(b, output.getLoc(), replacement, old)
                        .getResult(0);
    output.replaceAllUsesWith(replacement);
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  for (Operation *op : llvm::reverse(copied))
    if (op->use_empty())
      op->erase();
}

static bool touches(Operation *op, function_ref<bool(Type)> test) {
  return llvm::any_of(op->getOperandTypes(), test) ||
         llvm::any_of(op->getResultTypes(), test);
}

static bool isControlFlow(Operation *op) {
  return isa<RegionBranchOpInterface, LoopLikeOpInterface>(op);
}

/// The ops that stand in for a frontend's own dialects declare no effects.
static bool hasEffects(Operation *op) {
  if (!isFrontendLeftover(op))
    return !isMemoryEffectFree(op);
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (hasEffects(&inner))
        return true;
  return false;
}

/// Whether bufferization can do `op` without moving any data.
static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

namespace {

class Finder {
public:
  explicit Finder(MLIRContext *context) : probe(context) {
    probe.addPass(createConvertLinalgToLuminal());
    probe.addPass(createPartitionPass());
  }

  void visit(Operation *parent) {
    // Only where control reaches must a value be defined before its uses.
    for (Region &region : parent->getRegions())
      if (!region.empty() && mayHaveSSADominance(region))
        for (Block *block : llvm::depth_first(&region.front()))
          visit(*block);
  }

  std::vector<SmallVector<Operation *>> islands;

private:
  void visit(Block &block);
  std::string whyLeft(Operation *op, const llvm::SetVector<Operation *> &open);
  std::string tryImport(Operation *op);

  PassManager probe;
};

} // namespace

static void remarkLeft(Operation *op, const Twine &reason) {
  // Through the location, since printing the op could mean printing weights.
  emitRemark(op->getLoc()) << "'" << op->getName()
                           << "' is left in place: " << reason;
}

/// The importer's objection to `op`, or nothing.
std::string Finder::tryImport(Operation *op) {
  Island alone(op);
  alone.outputs = op->getResults();
  OwningOpRef<ModuleOp> module = ModuleOp::create(op->getLoc());
  module->push_back(alone.outline("probe"));
  std::string objection;
  // Other threads may be running passes on other modules of this context.
  ScopedDiagnosticHandler listener(
      op->getContext(),
      [&, thread = std::this_thread::get_id()](Diagnostic &diagnostic) {
        if (std::this_thread::get_id() != thread)
          return failure();
        if (objection.empty())
          objection = diagnostic.str();
        return success();
      });
  if (succeeded(probe.run(*module)))
    return "";
  StringRef reason = objection;
  reason.consume_front(
      ("cannot convert '" + op->getName().getStringRef() + "': ").str());
  if (reason.starts_with("cannot convert argument "))
    reason = reason.split(": ").second;
  return reason.empty() ? "it cannot be converted" : reason.str();
}

/// Why `op` cannot join the island `open`, or nothing.
std::string Finder::whyLeft(Operation *op,
                            const llvm::SetVector<Operation *> &open) {
  if (!op->isRegistered())
    return "the operation is not supported";
  if (isControlFlow(op) || isa<CallOpInterface>(op))
    return "it is control flow";
  if (hasEffects(op))
    return "it may have side effects";
  auto isDynamic = [](Type type) {
    return isa<TensorType>(type) && !cast<TensorType>(type).hasStaticShape();
  };
  if (touches(op, isDynamic) ||
      llvm::any_of(ValueRange(valuesReadBy(op).getArrayRef()).getTypes(),
                   isDynamic))
    return "it has a dynamic shape";
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return "it does not give tensors";
  // Of a tensor that exists anyway, bufferization touches only the part.
  auto exists = [&](Value tensor) {
    return !open.contains(tensor.getDefiningOp()) &&
           !isCopied(tensor.getDefiningOp());
  };
  if (isa<tensor::InsertOp, tensor::InsertSliceOp>(op) &&
      exists(op->getOperand(1)))
    return "a kernel would copy the tensor that it updates";
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && slice->getNumOperands() > 1 && exists(slice.getSource()))
    return "it computes nothing";
  bool hasSymbols = false;
  op->walk([&](Operation *inner) {
    inner->getAttrDictionary().walk([&](SymbolRefAttr) { hasSymbols = true; });
  });
  return hasSymbols ? "it refers to a symbol" : tryImport(op);
}

/// Scalar code and the sources of tensors are nothing to remark on.
static bool isWork(Operation *op) {
  if (!op->isRegistered())
    return !op->mightHaveTrait<OpTrait::IsTerminator>() || op->getNextNode();
  if (op->hasTrait<OpTrait::IsTerminator>() ||
      op->hasTrait<OpTrait::ConstantLike>() || isCopied(op) ||
      isa<tensor::EmptyOp, tensor::DimOp, tensor::ExtractOp>(op))
    return false;
  return op->getNumRegions() > 0 || touches(op, llvm::IsaPred<TensorType>);
}

void Finder::visit(Block &block) {
  llvm::SetVector<Operation *> open;
  auto close = [&] {
    SmallVector<Operation *> members = open.takeVector();
    if (!llvm::all_of(members, isView))
      return islands.push_back(std::move(members));
    for (Operation *op : members)
      remarkLeft(op, "it computes nothing");
  };
  for (Operation &op : block) {
    if (isWork(&op)) {
      std::string reason = whyLeft(&op, open);
      if (reason.empty()) {
        open.insert(&op);
        continue;
      }
      remarkLeft(&op, reason);
    }
    // A tensor may be a view of memory, so no op moves past a side effect.
    if (hasEffects(&op) || llvm::any_of(valuesReadBy(&op), [&](Value value) {
          return open.contains(value.getDefiningOp());
        }))
      close();
    if (isControlFlow(&op))
      visit(&op);
  }
  close();
}

std::vector<SmallVector<Operation *>> luminal::findIslands(ModuleOp module) {
  Finder finder(module.getContext());
  for (Operation &op : module.getOps()) {
    if (isa<FunctionOpInterface>(op))
      finder.visit(&op);
    else if (op.getNumRegions() > 0)
      remarkLeft(&op, "it is no function of this module");
  }
  return std::move(finder.islands);
}
