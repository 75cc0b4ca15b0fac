// A term leaves its axis through a store, a reduction or a reindex. If all of
// these ignore what lies beyond one size, the axis ends there.

#include "Sizes.h"

#include "Luminal/Dialect/Index.h"
#include "Luminal/LoopNest/LoopNest.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Stages.h"

using namespace mlir;
using namespace mlir::luminal;

bool luminal::isSize(Value value) {
  return isa<BlockArgument>(value) && isSizeTensor(value.getType()) &&
         !updatingResult(value);
}

static bool isWord(Value term) {
  return elementType(term).isSignlessInteger(32) ||
         elementType(term).isSignlessInteger(64);
}

/// `term` before it was widened from `i32`.
static Value narrowest(Value term) {
  auto cast = term.getDefiningOp<CastOp>();
  return cast && isWord(term) &&
                 elementType(cast.getInput()).isSignlessInteger(32)
             ? cast.getInput()
             : term;
}

static bool isNumber(Value term, int64_t number) {
  auto constant = term.getDefiningOp<ConstantOp>();
  return constant && isWord(term) &&
         cast<IntegerAttr>(constant.getValue()).getInt() == number;
}

static bool calls(Operation *op, Function callee) {
  auto call = dyn_cast<CallOp>(op);
  return call && call.getCallee() == callee;
}

std::optional<std::pair<unsigned, BlockArgument>>
luminal::sizeTest(Value test) {
  auto less = test.getDefiningOp<LessThanOp>();
  if (!less || !isWord(less.getLhs()))
    return std::nullopt;
  auto index = narrowest(less.getLhs()).getDefiningOp<IndexOp>();
  auto axis = index
                  ? dyn_cast<AffineDimExpr>(index.getSubscripts().getResult(0))
                  : nullptr;
  BlockArgument size = loadedSize(narrowest(less.getRhs()));
  if (!axis || !size)
    return std::nullopt;
  return std::pair(axis.getPosition(), size);
}

/// A size of which `term` is at most the last position, or without `isLast` at
/// most the size itself, unless it is 0. Else null.
static BlockArgument sizeOver(Value term, bool isLast) {
  term = narrowest(term);
  if (BlockArgument size = loadedSize(term))
    return isLast ? nullptr : size;
  Operation *op = term.getDefiningOp();
  if (op->getNumOperands() != 2 || !isWord(term))
    return nullptr;
  for (unsigned side : {0, 1}) {
    Value own = op->getOperand(side), other = op->getOperand(1 - side);
    BlockArgument size;
    if (calls(op, Function::Min) ||
        (calls(op, Function::Max) && isNumber(other, 0)))
      size = sizeOver(own, isLast);
    else if (isLast &&
             ((isa<AddOp>(op) && isNumber(other, -1)) ||
              (calls(op, Function::Sub) && side == 0 && isNumber(other, 1))))
      size = sizeOver(own, false);
    if (size)
      return size;
  }
  return nullptr;
}

namespace {

/// What hides the points beyond a size from a reduction.
struct Mask {
  BlockArgument size;
  /// If nothing else sees the masked value, its use and what it masks.
  OpOperand *use = nullptr;
  Value summand = {};
};

/// What is known of where an axis ends.
struct End {
  bool isWhole = false;
  Value size;

  /// Returns whether that is news.
  bool meet(End other) {
    End old = *this;
    isWhole |= other.isWhole || (size && other.size && size != other.size);
    size = size ? size : other.size;
    return isWhole != old.isWhole || size != old.size;
  }
};

/// The sizes of one region's axes, as values of the function.
class AxisEnds {
public:
  explicit AxisEnds(NamedRegion &named)
      : named(named), body(*named.region->getBody()),
        axes(named.region->getAxes().getAxes()), ends(axes.size()) {}

  void addStore(StoreOp store, ArrayRef<Limit> limits);
  void settle();
  SmallVector<Limit, 2> limitsOf(LoadOp load) const;
  void apply();

private:
  End endAt(BlockArgument size) const {
    Value given = size ? named.inputs[size.getArgNumber()] : Value();
    return given && isSize(given) ? End{false, given} : End{true, nullptr};
  }
  /// How far `subscript` reaches.
  End reachOf(AffineExpr subscript, ValueRange symbols) const;
  Value sizeOf(unsigned axis) const {
    return ends[axis].isWhole ? Value() : ends[axis].size;
  }

  NamedRegion &named;
  Block &body;
  SmallVector<Axis> axes;
  SmallVector<End> ends;
};

} // namespace

static Mask maskOf(ReduceOp reduce) {
  TypedAttr identity =
      reductionIdentity(reduce.isSum(), elementType(reduce.getInput()));
  OpOperand *use = &reduce->getOpOperand(0);
  for (bool isAlone = true;;) {
    Operation *op = use->get().getDefiningOp();
    auto other = calls(op, Function::Select)
                     ? op->getOperand(2).getDefiningOp<ConstantOp>()
                     : nullptr;
    bool masks = other && other.getValue() == identity;
    // Beyond a reduction over the same axis, a test is of that one's points.
    if (!masks && (op->getName() != reduce->getName() ||
                   ReduceOp(op).getAxis() == reduce.getAxis()))
      return {};
    if (auto test = masks ? sizeTest(op->getOperand(0)) : std::nullopt;
        test && test->first == reduce.getAxis())
      return {test->second, isAlone ? use : nullptr, op->getOperand(1)};
    isAlone &= op->hasOneUse();
    use = &op->getOpOperand(masks ? 1 : 0);
  }
}

/// Calls `visit` with each axis that is one digit of the element's offset, and
/// with the stride of that digit.
static void forEachDigit(ArrayRef<AffineExpr> subscripts,
                         ArrayRef<int64_t> shape, ArrayRef<Axis> axes,
                         function_ref<void(unsigned, int64_t)> visit) {
  int64_t stride = 1;
  for (auto [subscript, extent] : llvm::reverse(llvm::zip(subscripts, shape))) {
    Index index = Index::from(subscript, axes);
    auto parts = llvm::to_vector(index.parts());
    llvm::sort(parts, [](auto &a, auto &b) { return a.scale < b.scale; });
    int64_t expected = index.constant() == 0 ? 1 : 0;
    for (const Index::Part &part : parts)
      expected = !part.inner && part.value < Index::kFirstSymbol &&
                         part.scale == expected
                     ? expected * (part.range.high + 1)
                     : 0;
    for (const Index::Part &part : parts)
      if (expected == extent)
        visit(part.value, stride * part.scale);
    stride *= extent;
  }
}

void AxisEnds::addStore(StoreOp store, ArrayRef<Limit> limits) {
  ArrayRef<AffineExpr> subscripts = store.getSubscripts().getResults();
  DigitSet whole = DigitSet::of(subscripts);
  forEachDigit(subscripts, store.getType().getShape(), axes,
               [&](unsigned axis, int64_t stride) {
                 for (const Limit &limit : limits) {
                   if (limit.stride != stride ||
                       limit.extent != axes[axis].extent)
                     continue;
                   ends[axis].meet({false, limit.size});
                   whole = whole - DigitSet::of(axis);
                 }
               });
  for (unsigned axis : whole.axes())
    ends[axis].isWhole = true;
}

End AxisEnds::reachOf(AffineExpr subscript, ValueRange symbols) const {
  if (auto axis = dyn_cast<AffineDimExpr>(subscript))
    return ends[axis.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(subscript))
    return endAt(sizeOver(symbols[symbol.getPosition()], /*isLast=*/true));
  return {subscript != 0, nullptr};
}

void AxisEnds::settle() {
  for (Operation &op : body)
    if (ReduceOp reduce{&op})
      ends[reduce.getAxis()].meet(endAt(maskOf(reduce).size));
  for (auto [axis, end] : llvm::zip(axes, ends))
    end.isWhole |= axis.extent > INT32_MAX / 2;
  // An axis that gets no size in the first round is walked whole.
  for (int round = 0; round < 2; ++round) {
    for (bool isNews = true; std::exchange(isNews, false);)
      for (ReindexOp view : body.getOps<ReindexOp>())
        for (auto [axis, subscript] : view.getSubstitution())
          isNews |= ends[axis].meet(reachOf(subscript, view.getSymbols()));
    for (End &end : ends)
      end.isWhole |= !end.size;
  }
}

SmallVector<Limit, 2> AxisEnds::limitsOf(LoadOp load) const {
  ArrayRef<AffineExpr> subscripts = load.getSubscripts().getResults();
  ArrayRef<int64_t> shape = load.getSource().getType().getShape();
  SmallVector<Limit, 2> limits;
  forEachDigit(subscripts, shape, axes, [&](unsigned axis, int64_t stride) {
    if (Value size = sizeOf(axis))
      limits.push_back({stride, axes[axis].extent, size});
  });
  for (auto [dim, subscript] : llvm::enumerate(subscripts))
    if (End end = reachOf(subscript, load.getSymbols());
        !end.isWhole && !isa<AffineDimExpr>(subscript))
      limits.push_back(
          {llvm::product_of(shape.drop_front(dim + 1)), shape[dim], end.size});
  return limits;
}

void AxisEnds::apply() {
  for (auto [number, axis] : llvm::enumerate(axes)) {
    Value size = sizeOf(number);
    if (!size)
      continue;
    axis.dynamic = true;
    axis.sizeArgument = llvm::find(named.inputs, size) - named.inputs.begin();
    if (axis.sizeArgument == named.inputs.size()) {
      named.inputs.push_back(size);
      body.addArgument(size.getType(), size.getLoc());
    }
  }
  named.region->setAxesAttr(AxesAttr::get(named.region->getContext(), axes));
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (op.use_empty() && !isa<YieldOp>(op)) {
      op.erase();
      continue;
    }
    ReduceOp reduce(&op);
    Mask mask = reduce && sizeOf(reduce.getAxis()) ? maskOf(reduce) : Mask();
    if (!mask.use || mask.summand.getType() != mask.use->get().getType())
      continue;
    // The mask goes at once, so that what it hid may have a single use.
    Operation *select = mask.use->get().getDefiningOp();
    mask.use->set(mask.summand);
    if (select->use_empty())
      select->dropAllReferences();
  }
}

void Demand::need(Value tensor, ArrayRef<Limit> own) {
  auto [entry, isNew] = limits.try_emplace(tensor, own);
  if (isNew)
    return;
  SmallVector<Limit, 2> common;
  for (const Limit &a : entry->second)
    for (const Limit &b : own)
      if (a.stride == b.stride && a.extent == b.extent &&
          (a.size == b.size || !a.size || !b.size))
        common.push_back(a.size ? a : b);
  entry->second = std::move(common);
}

LogicalResult Demand::startAt(func::FuncOp function) {
  for (auto [position, result] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    Attribute given = function.getResultAttr(position, kLiveAttr);
    auto sizes = dyn_cast_or_null<DenseI64ArrayAttr>(given);
    ArrayRef<int64_t> shape = cast<ShapedType>(result.getType()).getShape();
    auto isValid = [&](int64_t argument) {
      return argument == -1 ||
             (argument >= 0 && argument < function.getNumArguments() &&
              isSize(function.getArgument(argument)));
    };
    if (given && (!sizes || sizes.size() != std::ssize(shape) ||
                  !llvm::all_of(sizes.asArrayRef(), isValid)))
      return emitError(function.getLoc())
             << kLiveAttr << " of result " << position
             << " must be an array<i64> with, for each dimension, -1 or the "
                "position of an argument that is one i32";
    SmallVector<Limit, 2> own;
    for (size_t dim = 0; sizes && dim < shape.size(); ++dim)
      if (sizes[dim] >= 0)
        own.push_back({llvm::product_of(shape.drop_front(dim + 1)), shape[dim],
                       function.getArgument(sizes[dim])});
    need(result, own);
  }
  return success();
}

void Demand::bound(NamedRegion &named, ArrayRef<Value> outputs) {
  AxisEnds ends(named);
  for (auto [stored, output] : llvm::zip(named.region->getYielded(), outputs))
    ends.addStore(stored.getDefiningOp<StoreOp>(), limits.lookup(output));
  ends.settle();
  for (LoadOp load : named.region->getOps<LoadOp>())
    need(named.inputs[cast<BlockArgument>(load.getSource()).getArgNumber()],
         ends.limitsOf(load));
  ends.apply();
}
