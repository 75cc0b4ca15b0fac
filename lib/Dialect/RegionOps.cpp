// Verifiers and accessors of regions, kernels, e-graphs and their terms.

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::luminal;

/// The axes of the kernel or region around `op`, or null.
static AxesAttr enclosingAxes(Operation *op) {
  if (auto kernel = op->getParentOfType<KernelOp>())
    return kernel.getAxes();
  auto region = op->getParentOfType<RegionOp>();
  return region ? region.getAxes() : nullptr;
}

static LogicalResult verifySubscripts(Operation *op, AffineMap map,
                                      size_t count, ValueRange symbols) {
  AxesAttr axes = enclosingAxes(op);
  if (!axes)
    return op->emitOpError("must be inside a luminal.region");
  if (map.getNumDims() > axes.getAxes().size())
    return op->emitOpError("uses an axis that is not declared");
  if (map.getNumResults() != count)
    return op->emitOpError("needs ") << count << " subscripts";
  if (!llvm::all_of(map.getResults(), isIndexExpr))
    return op->emitOpError("may multiply and divide only by constants");
  if (map.getNumSymbols() > symbols.size())
    return op->emitOpError("uses a symbol that has no operand");
  for (Value symbol : symbols)
    if (!elementType(symbol).isSignlessInteger(32) &&
        !elementType(symbol).isSignlessInteger(64))
      return op->emitOpError("needs symbols of i32 or i64");
  return success();
}

/// The result must vary along what `indices` and `symbols` do. With `partial`,
/// it may leave out the later digits of an axis, or have further ones.
static LogicalResult verifyTermType(Operation *op, Type element,
                                    DigitSet indices, ValueRange symbols,
                                    bool partial = false) {
  DigitSet needed;
  for (Value symbol : symbols)
    needed |= digitsOf(symbol);
  DigitSet all = indices | needed, given = digitsOf(op->getResult(0));
  bool fits = given == all || (partial && given.contains(needed) &&
                               llvm::all_of(all.axes(), [&](unsigned axis) {
                                 return given.depth(axis) > 0;
                               }));
  if (!fits || elementType(op->getResult(0)) != element)
    return op->emitOpError("must give ") << TermType::get(element, all);
  return success();
}

LogicalResult LoadOp::verify() {
  if (failed(verifySubscripts(*this, getSubscripts(),
                              getSource().getType().getRank(), getSymbols())))
    return failure();
  if (!isa<BlockArgument>(getSource()))
    return emitOpError("must read an argument");
  if (getSource().getType().getNumElements() == 0)
    return emitOpError("cannot read an empty tensor");
  return verifyTermType(*this, elementType(getSource()),
                        DigitSet::of(getSubscripts().getResults()),
                        getSymbols(), isa<KernelOp>((*this)->getParentOp()));
}

LogicalResult IndexOp::verify() {
  if (failed(verifySubscripts(*this, getSubscripts(), 1, {})))
    return failure();
  Type element = elementType(getResult());
  if (!isa<IntegerType>(element) || element.isInteger(1))
    return emitOpError("must give integers");
  return verifyTermType(*this, element,
                        DigitSet::of(getSubscripts().getResults()), {},
                        isa<KernelOp>((*this)->getParentOp()));
}

LogicalResult ReindexOp::verify() {
  size_t count = getReplaced().getNumResults();
  if (failed(verifySubscripts(*this, getReplaced(), count, {})) ||
      failed(verifySubscripts(*this, getSubscripts(), count, getSymbols())))
    return failure();
  if (!getReplaced().isProjectedPermutation())
    return emitOpError("must replace distinct axes");
  DigitSet replaced = DigitSet::of(getReplaced().getResults());
  if (!digitsOf(getInput()).contains(replaced))
    return emitOpError("must replace whole axes of its operand");
  return verifyTermType(*this, elementType(getInput()),
                        (digitsOf(getInput()) - replaced) |
                            DigitSet::of(getSubscripts().getResults()),
                        getSymbols());
}

LogicalResult StoreOp::verify() {
  RankedTensorType type = getType();
  if (failed(verifySubscripts(*this, getSubscripts(), type.getRank(), {})))
    return failure();
  if (elementType(getInput()) != type.getElementType())
    return emitOpError("cannot change the element type");
  if (!DigitSet::of(getSubscripts().getResults())
           .contains(digitsOf(getInput())))
    return emitOpError("must mention every axis of its operand");
  SmallVector<int64_t> extents;
  for (const Axis &axis : enclosingAxes(*this).getAxes())
    extents.push_back(axis.extent);
  for (auto [subscript, size] :
       llvm::zip(getSubscripts().getResults(), type.getShape()))
    if (!Index::from(subscript, extents).range().within(size))
      return emitOpError("writes outside its result");
  return success();
}

/// What a region and a kernel have in common: tensors in, tensors out, and
/// terms over the declared axes.
static LogicalResult verifyBody(Operation *owner, AxesAttr axes) {
  Block &body = owner->getRegion(0).front();
  if (!isa<YieldOp>(body.back()))
    return owner->emitOpError("must end in luminal.yield");
  for (Type type : body.getArgumentTypes())
    if (!isa<RankedTensorType>(type) ||
        !cast<ShapedType>(type).hasStaticShape())
      return owner->emitOpError("must take tensors of static shape");
  for (auto [number, axis] : llvm::enumerate(axes.getAxes()))
    if (axis.dynamic &&
        (axis.sizeArgument >= body.getNumArguments() ||
         !isSizeTensor(body.getArgument(axis.sizeArgument).getType()) ||
         axis.extent > INT32_MAX / 2))
      return owner->emitOpError("needs a bound below 2^30 for axis ")
             << axisName(number) << ", and a tensor of one i32 as argument "
             << axis.sizeArgument;
  llvm::SmallDenseSet<Value> seen;
  for (Value value : body.back().getOperands())
    if (!isa_and_nonnull<StoreOp, KernelOp>(value.getDefiningOp()) ||
        !seen.insert(value).second)
      return owner->emitOpError("must yield distinct stores or kernels");

  DigitSet declared;
  for (unsigned axis = 0; axis < axes.getAxes().size(); ++axis)
    declared |= DigitSet::of(axis);
  WalkResult walk = body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<KernelOp>(op))
      return WalkResult::skip();
    if (op->getDialect() != owner->getDialect() ||
        (!isa<StoreOp>(op) &&
         !llvm::all_of(op->getResultTypes(), llvm::IsaPred<TermType>)) ||
        isa<RegionOp, LaunchOp>(op))
      return WalkResult(op->emitOpError("is not a term"));
    DigitSet used;
    for (Value result : op->getResults())
      used |= isa<StoreOp>(op) ? DigitSet() : digitsOf(result);
    for (NamedAttribute attr : op->getAttrDictionary())
      if (auto tile = dyn_cast<TileAttr>(attr.getValue()))
        used |= tile.getDigits();
    if (!declared.contains(used))
      return WalkResult(op->emitOpError("uses an axis that is not declared"));
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

ValueRange RegionOp::getYielded() { return getBody()->back().getOperands(); }

EGraphOp RegionOp::getEGraph() {
  return dyn_cast<EGraphOp>(getBody()->front());
}

bool RegionOp::isScheduled() { return isa<KernelOp>(getBody()->front()); }

LogicalResult RegionOp::verifyRegions() {
  if (getBody()->empty() || failed(verifyBody(*this, getAxes())))
    return failure();
  if (getYielded().empty())
    return emitOpError("must have a result");
  if (getUpdates() &&
      (getYielded().size() != 1 || getBody()->getNumArguments() == 0 ||
       getBody()->getArgument(0).getType() != getYielded()[0].getType() ||
       llvm::is_contained(getConstants(), 0)))
    return emitOpError("updates, so its one result needs the type of its first "
                       "argument, which is no constant");
  for (int64_t position : getConstants())
    if (position < 0 || position >= getBody()->getNumArguments())
      return emitOpError("has no argument ") << position;
  for (Operation &op : getBody()->without_terminator()) {
    if (isa<KernelOp>(op) != isScheduled())
      return emitOpError("mixes kernels and terms");
    if (isa<EGraphOp>(op) ? &op != getEGraph()
                          : getEGraph() && !isa<StoreOp>(op))
      return emitOpError("may hold only stores after its e-graph");
  }
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto region =
      symbols.lookupNearestSymbolFrom<RegionOp>(*this, getCalleeAttr());
  if (!region)
    return emitOpError("names no region: ") << getCalleeAttr();
  if (!llvm::equal(region.getBody()->getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(region.getYielded().getTypes(), getResultTypes()))
    return emitOpError("does not match the types of ") << getCalleeAttr();
  return success();
}

StoreOp KernelOp::getStore() {
  return getBody()->back().getOperand(0).getDefiningOp<StoreOp>();
}

std::pair<Operation *, LoadOp> KernelOp::getKeptLoad() {
  auto unstored = [](Value term) {
    while (auto stored = term.getDefiningOp<ContiguousOp>())
      term = stored.getInput();
    return term;
  };
  StoreOp store = getStore();
  auto select = unstored(store.getInput()).getDefiningOp<CallOp>();
  if (!select || select.getCallee() != Function::Select)
    return {};
  auto load = unstored(select.getInputs().back()).getDefiningOp<LoadOp>();
  if (!load || load.getSource().getType() != store.getType() ||
      load.getSubscripts() != store.getSubscripts())
    return {};
  return {select, load};
}

std::optional<Workgroup> KernelOp::getWorkgroup() {
  if (!getThreads())
    return std::nullopt;
  Workgroup workgroup;
  for (auto [i, dimension] : llvm::enumerate(workgroup))
    dimension = {(*getThreads())[i], (*getLanes())[i], (*getRuns())[i],
                 getSpans() ? (*getSpans())[i] : 1};
  return workgroup;
}

void KernelOp::setWorkgroup(const Workgroup &workgroup) {
  const auto &[x, y, z] = workgroup;
  setThreads(ArrayRef<int64_t>{x.threads, y.threads, z.threads});
  setLanes(ArrayRef<int64_t>{x.lanes, y.lanes, z.lanes});
  setRuns(ArrayRef<int64_t>{x.run, y.run, z.run});
  if (x.span * y.span * z.span > 1)
    setSpans(ArrayRef<int64_t>{x.span, y.span, z.span});
  else
    removeSpansAttr();
}

static LogicalResult verifyWorkgroup(KernelOp kernel) {
  std::array lists = {kernel.getThreads(), kernel.getLanes(), kernel.getRuns()};
  if (llvm::count(lists, std::nullopt) == 3 && !kernel.getSpans() &&
      !kernel.getGroupMatrix() && !kernel.getPersistent())
    return success();
  auto isValid = [](std::optional<ArrayRef<int64_t>> list) {
    return list && list->size() == 3 && llvm::all_of(*list, [](int64_t n) {
             return n <= 1024 && n > 0 && llvm::isPowerOf2_64(n);
           });
  };
  if (!llvm::all_of(lists, isValid))
    return kernel.emitOpError("needs three powers of two up to 1024 in each of "
                              "threads, lanes and runs");
  if (kernel.getSpans() && !isValid(kernel.getSpans()))
    return kernel.emitOpError("needs three powers of two up to 1024 in spans");
  for (auto [threads, lanes] : llvm::zip(*lists[0], *lists[1]))
    if (lanes > threads)
      return kernel.emitOpError("has more lanes than threads");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  if (getBody()->empty() || failed(verifyBody(*this, getAxes())) ||
      failed(verifyWorkgroup(*this)))
    return failure();
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()) ||
      !llvm::equal(getBody()->back().getOperandTypes(),
                   (*this)->getResultTypes()))
    return emitOpError("does not match the types of its body");
  for (Operation &op : *getBody())
    if (isa<ReindexOp, EGraphOp>(op))
      return op.emitOpError("cannot be part of a kernel");
  if (getInPlace() && !getKeptLoad().second)
    return emitOpError("is in place, so it must store a select whose last "
                       "operand loads the same element");
  auto region = cast<RegionOp>((*this)->getParentOp());
  auto isConstant = [&](Value input) {
    if (auto argument = dyn_cast<BlockArgument>(input))
      return llvm::is_contained(region.getConstants(), argument.getArgNumber());
    auto producer = input.getDefiningOp<KernelOp>();
    return producer && producer.getAtLoad();
  };
  if (getAtLoad() && !llvm::all_of(getInputs(), isConstant))
    return emitOpError("runs at load, so it may read only constants");
  return success();
}

/// Fails if following first nodes from `eclass` leads in a circle.
static LogicalResult verifyFounded(EClassOp eclass,
                                   DenseMap<Operation *, bool> &finished) {
  auto [entry, isNew] = finished.try_emplace(eclass, false);
  if (!isNew)
    return entry->second ? success()
                         : eclass.emitOpError("is defined by itself");
  for (Value operand : eclass.getNodes().front().getDefiningOp()->getOperands())
    if (auto below = operand.getDefiningOp<EClassOp>())
      if (failed(verifyFounded(below, finished)))
        return failure();
  finished[eclass] = true;
  return success();
}

LogicalResult EGraphOp::verifyRegions() {
  Block *body = getBody();
  if (body->empty() || !isa<YieldOp>(body->back()) ||
      !llvm::equal(body->back().getOperandTypes(), getResultTypes()))
    return emitOpError("must yield a class for each result");
  for (Operation &op : *body) {
    bool isClass = isa<EClassOp>(op);
    for (Value operand : op.getOperands()) {
      Operation *from = operand.getDefiningOp();
      bool inside = from && from->getBlock() == body;
      if (isClass ? !inside || isa<EClassOp>(from)
                  : inside && !isa<EClassOp>(from))
        return op.emitOpError(isClass ? "must hold e-nodes"
                                      : "must use classes, not e-nodes");
    }
    if (!isClass && !isa<YieldOp>(op) &&
        (op.getNumResults() != 1 || !op.hasOneUse()))
      return op.emitOpError("must be in exactly one class");
  }
  DenseMap<Operation *, bool> finished;
  for (EClassOp eclass : body->getOps<EClassOp>())
    if (failed(verifyFounded(eclass, finished)))
      return failure();
  return success();
}
