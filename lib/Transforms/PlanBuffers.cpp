#include "ArenaLayout.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Index.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Passes.h"
#include "Luminal/Transforms/Stages.h"
#include "Subscripts.h"

#include <map>

namespace mlir::luminal {
#define GEN_PASS_DEF_PLANBUFFERSPASS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;
using Kind = PlannedBuffer::Kind;

namespace {

class Planner {
public:
  FailureOr<BufferPlan> plan(func::FuncOp function,
                             SymbolTableCollection &symbols) {
    if (!function.getBody().hasOneBlock())
      return function.emitError("a function to compile must have one block");
    Block &body = function.front();
    if (failed(verifyUpdates(function)))
      return failure();
    for (BlockArgument argument : body.getArguments())
      if (failed(addArgument(argument,
                             function.getArgAttr(argument.getArgNumber(),
                                                 kParameterAttr) != nullptr,
                             updatingResult(argument))))
        return failure();
    if (failed(noteResults(body.back())))
      return failure();
    for (Operation &op : body.without_terminator())
      if (failed(addOperation(op, symbols)))
        return failure();
    return finish(function);
  }

  FailureOr<BufferPlan> plan(RegionOp region) {
    ValueRange arguments = region.getBody()->getArguments();
    llvm::DenseSet<int64_t> constants(llvm::from_range, region.getConstants());
    for (BlockArgument argument : region.getBody()->getArguments())
      if (failed(addArgument(argument,
                             constants.contains(argument.getArgNumber()),
                             region.getUpdates() && argument == arguments[0]
                                 ? std::optional(0U)
                                 : std::nullopt)))
        return failure();
    if (failed(noteResults(region.getBody()->back())) ||
        failed(addKernels(region, nullptr, arguments, region.getYielded())))
      return failure();
    return finish(region);
  }

private:
  FailureOr<unsigned> addBuffer(Kind kind, Value value, int64_t place = 0) {
    std::optional<runtime::TensorType> type = tryRuntimeType(value.getType());
    if (!type)
      return emitError(value.getLoc(), "cannot hold a value of type ")
             << value.getType();
    if (!type->isValid())
      return emitError(value.getLoc())
             << value.getType() << " is beyond the limit of 2^62 bytes";
    result.buffers.push_back(
        {kind, value, static_cast<int64_t>(type->bytes()), place});
    return bufferOf[value] = result.buffers.size() - 1;
  }

  LogicalResult addArgument(BlockArgument argument, bool isParameter,
                            std::optional<unsigned> updater) {
    if (updater)
      return addBuffer(Kind::State, argument, *updater);
    return addBuffer(isParameter ? Kind::Parameter : Kind::Input, argument,
                     argument.getArgNumber());
  }

  LogicalResult noteResults(Operation &terminator) {
    for (auto [position, value] : llvm::enumerate(terminator.getOperands())) {
      result.resultTypes.push_back(value.getType());
      std::optional<runtime::TensorType> type = tryRuntimeType(value.getType());
      if (type && llvm::is_contained(type->shape, 0))
        continue;
      if (!isa_and_nonnull<LaunchOp, KernelOp>(value.getDefiningOp()) ||
          !resultPosition.try_emplace(value, position).second)
        return terminator.emitError("result ")
               << position
               << " must be a launch result of its own: run luminal-partition";
    }
    return success();
  }

  LogicalResult addOperation(Operation &op, SymbolTableCollection &symbols) {
    if (auto constant = dyn_cast<ConstantOp>(op))
      return addBuffer(Kind::Constant, constant);
    if (std::optional<int64_t> offset = sliceOffset(&op)) {
      Value slice = op.getResult(0);
      if (failed(addBuffer(Kind::Slice, slice,
                           *offset * elementBytes(elementType(slice)))))
        return failure();
      result.buffers.back().whole = bufferOf.lookup(op.getOperand(0));
      return success();
    }
    auto launch = dyn_cast<LaunchOp>(op);
    if (!launch)
      return op.emitOpError("is outside any region: run luminal-partition");
    auto region = symbols.lookupNearestSymbolFrom<RegionOp>(
        launch, launch.getCalleeAttr());
    return addKernels(region, launch, launch.getInputs(), launch.getOutputs());
  }

  /// Adds one run of `region`, which takes `inputs` and gives `outputs`.
  LogicalResult addKernels(RegionOp region, LaunchOp site, ValueRange inputs,
                           ValueRange outputs) {
    if (!region.isScheduled())
      return region.emitError("this region has no schedule: run "
                              "luminal-extract or luminal-profile");
    for (auto [argument, input] :
         llvm::zip(region.getBody()->getArguments(), inputs)) {
      unsigned buffer = bufferOf.lookup(input);
      bufferOf[argument] = buffer;
    }
    DenseMap<Value, Value> outputOf;
    for (auto [yielded, output] : llvm::zip(region.getYielded(), outputs))
      outputOf[yielded] = output;
    for (KernelOp kernel : region.getOps<KernelOp>()) {
      Value output = outputOf.lookup(kernel);
      FailureOr<unsigned> buffer = addKernel(kernel, site, output);
      if (failed(buffer))
        return failure();
      if (output)
        bufferOf[output] = *buffer;
    }
    return success();
  }

  /// Returns the buffer of the kernel's result.
  FailureOr<unsigned> addKernel(KernelOp kernel, LaunchOp site, Value output) {
    PlannedLaunch launch{kernel, site};
    for (Value input : kernel.getInputs())
      launch.operands.push_back(bufferOf.lookup(input));
    auto position = resultPosition.find(output);
    bool isResult = position != resultPosition.end();
    // A launch may give a changing value for one of the region's constants.
    bool atLoad = kernel.getAtLoad() && !isResult &&
                  llvm::none_of(launch.operands, [&](unsigned operand) {
                    if (result.buffers[operand].kind == Kind::Slice)
                      operand = result.buffers[operand].whole;
                    Kind kind = result.buffers[operand].kind;
                    return kind == Kind::Input || kind == Kind::Result ||
                           kind == Kind::State || kind == Kind::Arena;
                  });
    if (failed(checkState(launch, isResult ? position->second : -1)))
      return failure();
    // Launches that share weights share their packed form too.
    auto work = std::make_pair(kernel.getOperation(), launch.operands);
    if (auto known = packed.find(work); atLoad && known != packed.end())
      return bufferOf[kernel] = known->second;

    FailureOr<unsigned> buffer =
        isResult ? addBuffer(Kind::Result, kernel, position->second)
                 : addBuffer(atLoad ? Kind::Packed : Kind::Arena, kernel);
    if (failed(buffer))
      return failure();
    if (atLoad)
      packed[work] = *buffer;
    launch.operands.push_back(*buffer);
    (atLoad ? result.loadLaunches : result.launches).push_back(launch);
    return buffer;
  }

  /// An argument is gone once the result in its place is `written`.
  LogicalResult checkState(const PlannedLaunch &launch, int64_t written) {
    KernelOp kernel = launch.kernel;
    auto region = cast<RegionOp>(kernel->getParentOp());
    for (auto [input, operand] :
         llvm::zip(kernel.getInputs(), launch.operands)) {
      const PlannedBuffer &buffer = result.buffers[operand];
      bool isUpdated =
          region.getUpdates() && input == region.getBody()->getArgument(0);
      if (buffer.kind == Kind::State &&
          (writtenResults.contains(buffer.place) ||
           (buffer.place == written && !isUpdated)))
        return kernel.emitOpError("reads an argument after result ")
               << buffer.place << " has taken its place";
    }
    writtenResults.insert(written);
    if (!kernel.getInPlace())
      return success();
    auto kept = cast<BlockArgument>(kernel.getKeptLoad().second.getSource());
    const PlannedBuffer &buffer =
        result.buffers[launch.operands[kept.getArgNumber()]];
    if (buffer.kind != Kind::State || buffer.place != written)
      return kernel.emitOpError("is in place, but gives no result that ")
             << "has " << kUpdatesAttr << " for what it keeps";
    return success();
  }

  FailureOr<BufferPlan> finish(Operation *owner) {
    llvm::MapVector<unsigned, size_t> numbers;
    std::vector<Tenant> tenants;
    for (auto [step, launch] : llvm::enumerate(result.launches)) {
      for (unsigned operand : launch.operands) {
        const PlannedBuffer &buffer = result.buffers[operand];
        if (buffer.kind != Kind::Arena)
          continue;
        auto [number, isNew] = numbers.try_emplace(operand, tenants.size());
        int64_t bytes = llvm::alignToPowerOf2(
            std::max<int64_t>(buffer.bytes, 1), runtime::kAlignment);
        if (isNew)
          tenants.push_back({bytes, step});
        tenants[number->second].last = step;
      }
    }
    std::optional<int64_t> bytes = layOutArena(tenants);
    if (!bytes)
      return owner->emitError("the arena is beyond the limit of 2^62 bytes");
    for (auto [buffer, number] : numbers)
      result.buffers[buffer].place = tenants[number].offset;
    result.arenaBytes = *bytes;
    return std::move(result);
  }

  BufferPlan result;
  /// For a value inside a region, the buffer at its latest launch.
  DenseMap<Value, unsigned> bufferOf;
  DenseMap<Value, int64_t> resultPosition;
  DenseSet<int64_t> writtenResults;
  std::map<std::pair<Operation *, SmallVector<unsigned>>, unsigned> packed;
};

struct PlanBuffers : mlir::luminal::impl::PlanBuffersPassBase<PlanBuffers> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (function.isDeclaration())
        continue;
      FailureOr<BufferPlan> plan = planBuffers(function, symbols);
      if (failed(plan))
        return signalPassFailure();
      annotate(function, *plan);
    }
  }

  static void annotate(func::FuncOp function, const BufferPlan &plan) {
    DenseMap<Operation *, SmallVector<int64_t>> offsets;
    for (const PlannedLaunch &launch : plan.launches) {
      const PlannedBuffer &written = plan.buffers[launch.operands.back()];
      offsets[launch.site].push_back(written.kind == Kind::Arena ? written.place
                                                                 : -1);
    }
    Builder builder(function);
    for (LaunchOp launch : function.getOps<LaunchOp>())
      launch->setAttr("luminal.offsets",
                      builder.getDenseI64ArrayAttr(offsets[launch]));
    function->setAttr("luminal.arena_bytes",
                      builder.getI64IntegerAttr(plan.arenaBytes));
  }
};

} // namespace

std::optional<int64_t> mlir::luminal::sliceOffset(Operation *op) {
  auto view = dyn_cast_or_null<ViewOp>(op);
  if (!view)
    return std::nullopt;
  auto constant = view.getInput().getDefiningOp<ConstantOp>();
  RankedTensorType whole = view.getInput().getType(), part = view.getType();
  if ((constant ? isa<SplatElementsAttr>(constant.getValue())
                : !isa<BlockArgument>(view.getInput())) ||
      updatingResult(view.getInput()) || part.getNumElements() == 0 ||
      part.getNumElements() >= whole.getNumElements() || !view.isTotal())
    return std::nullopt;
  auto flatten = [&](AffineMap map, RankedTensorType type) {
    std::vector<Index> subscripts;
    for (AffineExpr expr : map.getResults())
      subscripts.push_back(Index::from(expr, part.getShape()));
    return Index::flatten(subscripts, type.getShape());
  };
  Index read = flatten(view.getMap(), whole);
  Index own = flatten(Builder(op).getMultiDimIdentityMap(part.getRank()), part);
  if (read != own + read.constant())
    return std::nullopt;
  return read.constant();
}

FailureOr<BufferPlan>
mlir::luminal::planBuffers(func::FuncOp function,
                           SymbolTableCollection &symbols) {
  return Planner().plan(function, symbols);
}

FailureOr<BufferPlan> mlir::luminal::planBuffers(RegionOp region) {
  return Planner().plan(region);
}
