// Cuts each function into regions of about one layer, and keeps one copy of
// each distinct region.

#include "../Subscripts.h"
#include "AxisNaming.h"
#include "EarlyUpdates.h"
#include "Luminal/Dialect/Target.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Passes.h"
#include "Luminal/Transforms/Room.h"
#include "Luminal/Transforms/Rule.h"
#include "Luminal/Transforms/Stages.h"
#include "Prepare.h"
#include "Sizes.h"
#include "Updates.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// Of a region of the usual size.
constexpr size_t kMostOps = 160;
constexpr size_t kMostReductions = 16;
/// The rest are for rules that rename an axis.
constexpr unsigned kMostAxes = kMaxAxes - 12;
/// The most ops that are copied for one use of a free op.
constexpr unsigned kMostFreeOps = 24;
/// The same for what unpacks words or tests sizes, which a kernel has to see.
constexpr unsigned kMostNeededOps = 64;

/// The distinct regions of a module.
class RegionTable {
public:
  explicit RegionTable(ModuleOp module) : symbols(module) {}

  RegionOp intern(OwningOpRef<RegionOp> region, Operation *before) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    region.get()->print(stream,
                        OpPrintingFlags().assumeVerified().useLocalScope());
    RegionOp &known = regions[text];
    if (known)
      return known;
    std::string name;
    do
      name = "region" + std::to_string(nextNumber++);
    while (symbols.lookup(name));
    known = region.release();
    known.setSymName(name);
    symbols.insert(known, before->getIterator());
    return known;
  }

private:
  SymbolTable symbols;
  llvm::StringMap<RegionOp> regions;
  unsigned nextNumber = 0;
};

class Partitioner {
public:
  Partitioner(func::FuncOp function, RegionTable &table, size_t size)
      : function(function), body(function.front()), table(table),
        opLimit(kMostOps * size / kUsualRegionSize),
        reductionLimit(kMostReductions * size / kUsualRegionSize) {}

  LogicalResult run(bool arranges);

private:
  /// An op that is copied into each region that uses it: a view, a small
  /// computation on indices, sizes and splats, or the unpacking of words.
  struct Free {
    unsigned size = 1;
    /// The tensor that it reads, if any.
    Value source;
    bool readsSize = false, unpacks = false;
  };

  /// A region that is not yet launched, and the op whose place it takes.
  struct Outlined {
    NamedRegion named;
    SmallVector<Value> outputs;
    Operation *last;
  };

  void classify(Operation *op);
  void giveResultsTheirOwnOps();
  /// The stored or computed tensor that `value` is a view of, if any.
  Value sourceOf(Value value) const;
  std::pair<size_t, size_t> window(size_t begin, size_t mostOps) const;
  size_t chooseEnd(size_t begin, size_t mostOps) const;
  LogicalResult outline(size_t begin, size_t end, unsigned mostAxes);
  void listWork();
  LogicalResult findSizes();
  void launch(Outlined &part);
  bool isConstant(Value value);

  func::FuncOp function;
  Block &body;
  RegionTable &table;
  size_t opLimit, reductionLimit;
  Layouts layouts;
  DenseMap<Operation *, Free> freeOps;
  /// The ops that do work, in order, and for each the position of its last
  /// user.
  SmallVector<Operation *> work;
  SmallVector<size_t> lastUse;
  DenseMap<Value, size_t> positions;
  /// The positions at which a region must begin.
  DenseSet<size_t> borders;
  /// The argument that an op's result is written over.
  DenseMap<Operation *, Value> overwritten;
  std::vector<Outlined> outlined;
  /// The launch result that takes the place of a computed tensor.
  IRMapping launched;
};

} // namespace

/// Whether the op's result lies in memory before the function runs.
static bool isStored(Operation *op) {
  return isa<ConstantOp>(op) || sliceOffset(op);
}

/// Whether `op` shifts several fields out of each word of `source`, or
/// `continues` that. Handing the fields on would expand the words in memory.
static bool unpacks(Operation *op, Value source, bool continues) {
  auto call = dyn_cast<CallOp>(op);
  auto result = cast<ShapedType>(op->getResult(0).getType());
  if (call && call.getCallee() == Function::ShiftRight)
    return result.getNumElements() >
           cast<ShapedType>(source.getType()).getNumElements();
  return continues && isa<IntegerType>(result.getElementType()) &&
         (isa<CastOp>(op) || (call && call.getCallee() == Function::And));
}

Value Partitioner::sourceOf(Value value) const {
  auto found = freeOps.find(value.getDefiningOp());
  return found == freeOps.end() ? value : found->second.source;
}

void Partitioner::classify(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    if (isa<SplatElementsAttr>(constant.getValue()))
      freeOps[op] = {};
    return;
  }
  if (isStored(op))
    return;
  Free copy;
  unsigned sources = 0;
  for (Value operand : op->getOperands()) {
    Free below = freeOps.lookup(operand.getDefiningOp());
    copy.size += below.size;
    copy.readsSize |= below.readsSize || isSize(operand);
    copy.unpacks |= below.unpacks;
    if (Value source = sourceOf(operand); source && !isSize(source)) {
      copy.source = source;
      ++sources;
    }
  }
  // A padded view is work: storing it can take the tests out of a hot loop.
  auto view = dyn_cast<ViewOp>(op);
  bool cheap = copy.source
                   ? view && view.isTotal()
                   : isa<ViewOp, IotaOp>(op) || op->hasTrait<Pointwise>();
  if (op->hasTrait<Pointwise>()) {
    copy.unpacks = sources == 1 && unpacks(op, copy.source, copy.unpacks);
    cheap |= copy.unpacks;
  }
  if (cheap && copy.size <= (copy.readsSize || copy.unpacks ? kMostNeededOps
                                                            : kMostFreeOps))
    freeOps[op] = copy;
}

void Partitioner::giveResultsTheirOwnOps() {
  DenseSet<Value> seen;
  for (OpOperand &result : body.back().getOpOperands()) {
    Value value = result.get();
    Operation *op = value.getDefiningOp();
    if (cast<ShapedType>(value.getType()).getNumElements() == 0 ||
        (op && !isStored(op) && !freeOps.contains(op) &&
         seen.insert(value).second))
      continue;
    OpBuilder b(op ? op->getNextNode() : &body.back());
    result.set(ContiguousOp::create(b, value.getLoc(), value));
  }
}

/// The earliest and the latest end of the region that starts at `begin`.
std::pair<size_t, size_t> Partitioner::window(size_t begin,
                                              size_t mostOps) const {
  size_t end = begin, reductions = 0;
  for (; end < work.size(); ++end) {
    if (end > begin && borders.contains(end))
      break;
    Operation *op = work[end];
    reductions += op->hasTrait<Reduction>();
    if (end - begin == mostOps || reductions > reductionLimit)
      return {(begin + end + 1) / 2, end};
    if (isa<LaunchOp>(op))
      break;
    for (Value operand : op->getOperands()) {
      Value source = sourceOf(operand);
      if (source && source.getDefiningOp<ContiguousOp>() &&
          positions.at(source) >= begin)
        return {positions.at(source) + 1, end};
    }
  }
  return {end, end};
}

/// Cuts where the fewest bytes must be handed on. That depends only on the ops
/// nearby, so repeated layers are cut alike.
size_t Partitioner::chooseEnd(size_t begin, size_t mostOps) const {
  auto [earliest, latest] = window(begin, mostOps);
  size_t best = latest;
  double fewest = INFINITY;
  for (size_t end = latest; end >= earliest && end > begin; --end) {
    double bytes = 0;
    for (size_t i = begin; i < end; ++i) {
      if (lastUse[i] < end)
        continue;
      auto type = cast<ShapedType>(work[i]->getResult(0).getType());
      // A value that dies in the next pointwise op is better left to fuse.
      bool fuses =
          lastUse[i] == end && end < work.size() &&
          llvm::is_contained(work[end]->getOperands(), work[i]->getResult(0));
      bytes += static_cast<double>(type.getNumElements() *
                                   elementBytes(type.getElementType())) *
               (fuses ? 1.5 : 1);
    }
    if (bytes < fewest) {
      fewest = bytes;
      best = end;
    }
  }
  return best;
}

bool Partitioner::isConstant(Value value) {
  if (sliceOffset(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return function.getArgAttr(argument.getArgNumber(), kParameterAttr) !=
           nullptr;
  return isa<ConstantOp>(value.getDefiningOp());
}

LogicalResult Partitioner::outline(size_t begin, size_t end,
                                   unsigned mostAxes) {
  SmallVector<Value> outputs;
  for (size_t i = begin; i < end; ++i)
    if (lastUse[i] >= end)
      outputs.push_back(work[i]->getResult(0));
  Value updated = overwritten.lookup(work[end - 1]);
  FailureOr<NamedRegion> named = nameAxes(
      ArrayRef(work).slice(begin, end - begin), outputs,
      [&](Operation *op) { return freeOps.contains(op); }, layouts, mostAxes,
      updated);
  if (failed(named))
    return failure();
  named->region->setUpdates(updated != nullptr);
  outlined.push_back({std::move(*named), std::move(outputs), work[end - 1]});
  return success();
}

LogicalResult Partitioner::findSizes() {
  Demand demand;
  if (failed(demand.startAt(function)))
    return failure();
  if (llvm::none_of(body.getArguments(), isSize))
    return success();
  for (LaunchOp given : body.getOps<LaunchOp>())
    for (Value input : given.getInputs())
      demand.needWhole(input);
  for (Outlined &part : llvm::reverse(outlined))
    demand.bound(part.named, part.outputs);
  return success();
}

void Partitioner::launch(Outlined &part) {
  SmallVector<int64_t> constants;
  for (auto [i, input] : llvm::enumerate(part.named.inputs))
    if (isConstant(input))
      constants.push_back(static_cast<int64_t>(i));
  part.named.region->setConstants(constants);
  RegionOp region = table.intern(std::move(part.named.region), function);

  OpBuilder b(part.last);
  auto launch =
      LaunchOp::create(b, part.last->getLoc(), region.getYielded().getTypes(),
                       region.getSymName(), part.named.inputs);
  launched.map(part.outputs, launch.getResults());
}

void Partitioner::listWork() {
  for (Operation &op : body.without_terminator())
    classify(&op);
  giveResultsTheirOwnOps();
  DenseSet<Operation *> starts;
  for (auto [first, last, argument] : isolateUpdates(function)) {
    starts.insert(first);
    overwritten[last] = argument;
  }
  for (Operation &op : body) {
    if (starts.contains(&op))
      borders.insert(work.size());
    if (overwritten.contains(&op))
      borders.insert(work.size() + 1);
    if (freeOps.contains(&op) || isStored(&op))
      continue;
    for (Value operand : op.getOperands())
      if (auto used = positions.find(sourceOf(operand));
          used != positions.end())
        lastUse[used->second] = work.size();
    if (isa<func::ReturnOp>(op))
      break;
    if (!isa<LaunchOp>(op))
      positions[op.getResult(0)] = work.size();
    work.push_back(&op);
    lastUse.push_back(0);
  }
}

LogicalResult Partitioner::run(bool arranges) {
  listWork();
  if (arranges)
    layouts = Layouts(body, [&](Value value) { return isConstant(value); });
  for (size_t begin = 0, end = 0; begin < work.size(); begin = end) {
    end = begin + 1;
    if (isa<LaunchOp>(work[begin]))
      continue;
    for (size_t mostOps = opLimit;; mostOps = (end - begin) / 2) {
      end = chooseEnd(begin, mostOps);
      if (succeeded(
              outline(begin, end, end - begin > 1 ? kMostAxes : kMaxAxes)))
        break;
      if (end - begin == 1)
        return work[begin]->emitOpError("needs more than ")
               << kMaxAxes << " axes";
    }
  }

  if (failed(findSizes()))
    return failure();
  for (Outlined &part : outlined)
    launch(part);
  for (auto [value, result] : launched.getValueMap())
    Value(value).replaceAllUsesWith(result);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !isa<func::ReturnOp>(op))
      op.erase();
  return success();
}

LogicalResult luminal::partition(ModuleOp module, int64_t size, bool arranges) {
  constexpr int64_t kLeastSize = 10, kMostSize = 1000;
  if (size < kLeastSize || size > kMostSize)
    return emitError(module.getLoc()) << "the size of regions must be from "
                                      << kLeastSize << " to " << kMostSize;
  LuminalDialect::stampVersion(module);
  RegionTable table(module);
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (failed(verifyUpdates(function)) ||
        failed(prepareForPartition(function)))
      return failure();
    bool savesMemory = function->hasAttr(kRecomputesAttr);
    if (savesMemory)
      updateEarly(function);
    if (failed(Partitioner(function, table, size).run(arranges)))
      return failure();
    if (savesMemory)
      limitRoom(function);
  }
  return success();
}

LogicalResult luminal::partitionFor(ModuleOp module, const RuleSet &rules,
                                    const Target &target, int64_t size) {
  // A GPU stages its factors, in whatever order they lie.
  return partition(module, size,
                   !target.gpu && rules.has(permit::kReorder.name));
}

namespace mlir::luminal {
#define GEN_PASS_DEF_PARTITIONPASS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace mlir::luminal

namespace {

struct PartitionPass : luminal::impl::PartitionPassBase<PartitionPass> {
  using PartitionPassBase::PartitionPassBase;
  void runOnOperation() override {
    if (failed(partition(getOperation(), size, layouts)))
      signalPassFailure();
  }
};

} // namespace
