// Folds of iotas, views and gathers.

#include "Folders.h"
#include "IndexBounds.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::luminal;

/// Reshapes and transposes in turn can double an expression at each step.
static constexpr unsigned kMaxExprNodes = 160;

static SmallVector<Index> indicesOf(AffineMap map, ArrayRef<int64_t> shape) {
  SmallVector<Index> indices;
  for (AffineExpr expr : map.getResults())
    indices.push_back(Index::from(expr, shape));
  return indices;
}

bool luminal::holds(Type element, Interval range) {
  ScalarType type(element);
  return range.low >= type.lowest().integer() &&
         range.high <= type.toIndex(type.highest());
}

std::optional<Index> luminal::indexOf(Value value) {
  Type element = elementType(value);
  if (!element.isInteger() || element.isInteger(1))
    return std::nullopt;
  std::optional<Index> index;
  if (auto iota = value.getDefiningOp<IotaOp>())
    index = Index::from(iota.getMap().getResult(0), iota.getType().getShape());
  else if (std::optional<Scalar> splat = splatOf(value))
    index = ScalarType(element).toIndex(*splat);
  // Sums of two such indices cannot overflow.
  if (index && holds(element, index->range()) &&
      llvm::isInt<48>(index->range().low) &&
      llvm::isInt<48>(index->range().high))
    return index;
  return std::nullopt;
}

AffineMap luminal::toIndexMap(ArrayRef<Index> indices, RankedTensorType type) {
  SmallVector<AffineExpr> results;
  for (const Index &index : indices) {
    AffineExpr expr = results.emplace_back(index.toAffine(type.getContext()));
    unsigned nodes = 0;
    expr.walk([&](AffineExpr) { ++nodes; });
    if (nodes > kMaxExprNodes || !isSafeIndexExpr(expr, type.getShape()))
      return {};
  }
  return AffineMap::get(type.getRank(), 0, results, type.getContext());
}

std::optional<SmallVector<Index>> luminal::composeWithView(AffineMap map,
                                                           ViewOp view) {
  ArrayRef<int64_t> shape = view.getType().getShape();
  SmallVector<double> bounds;
  for (AffineExpr expr : view.getMap().getResults())
    bounds.push_back(magnitudeBound(expr, dimensionBounds(shape)));
  SmallVector<Index> subscripts = indicesOf(view.getMap(), shape), composed;
  for (AffineExpr expr : map.getResults()) {
    if (magnitudeBound(expr, bounds) >= kMaxIndexMagnitude)
      return std::nullopt;
    composed.push_back(Index::from(expr, [&](AffineExpr dim) {
      return subscripts[cast<AffineDimExpr>(dim).getPosition()];
    }));
  }
  return composed;
}

/// A simpler map that simplifies no further, or else null. MLIR rewrites affine
/// expressions as they are built, so two forms could lead to each other.
static AffineMap simplified(AffineMap map, RankedTensorType type) {
  AffineMap current = map;
  for (int round = 0; current && round < 4; ++round) {
    AffineMap next = toIndexMap(indicesOf(current, type.getShape()), type);
    if (next == current)
      return next == map ? AffineMap() : next;
    current = next;
  }
  return {};
}

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

OpFoldResult IotaOp::fold(FoldAdaptor) {
  if (Attribute empty = foldEmpty(*this))
    return empty;
  Index index = Index::from(getMap().getResult(0), getType().getShape());
  if (index.parts().empty())
    return denseOf(getType(),
                   ScalarType(elementType(*this)).wrap(index.constant()));
  AffineMap map = simplified(getMap(), getType());
  if (!map)
    return {};
  setMap(map);
  return getResult();
}

OpFoldResult GatherOp::fold(FoldAdaptor adaptor) {
  if (std::optional<Scalar> splat = splatOf(adaptor.getInput()))
    return denseOf(getType(), *splat);
  return foldEmpty(*this);
}

namespace {
/// `index` is 0, or at least 0.
struct Condition {
  Index index;
  bool isEquality = false;

  bool always() const {
    Interval range = index.range();
    return range.low >= 0 && (!isEquality || range.high == 0);
  }
  bool never() const {
    Interval range = index.range();
    return range.high < 0 || (isEquality && range.low > 0);
  }
};
using Conditions = SmallVector<Condition, 2>;
} // namespace

/// The constraints of `valid` that ranges do not prove.
static Conditions statedConditions(ViewOp view) {
  Conditions conditions;
  if (IntegerSetAttr valid = view.getValidAttr())
    for (auto [expr, isEquality] : llvm::zip(valid.getValue().getConstraints(),
                                             valid.getValue().getEqFlags()))
      conditions.push_back(
          {Index::from(expr, view.getType().getShape()), isEquality});
  llvm::erase_if(conditions, std::mem_fn(&Condition::always));
  return conditions;
}

/// What must hold for an element to come from the input, if not proven.
static Conditions allConditions(ViewOp view) {
  Conditions conditions = statedConditions(view);
  for (auto [index, extent] :
       llvm::zip(indicesOf(view.getMap(), view.getType().getShape()),
                 view.getInput().getType().getShape())) {
    conditions.push_back({index});
    conditions.push_back({index * -1 + (extent - 1)});
  }
  llvm::erase_if(conditions, std::mem_fn(&Condition::always));
  return conditions;
}

bool ViewOp::isTotal() { return allConditions(*this).empty(); }

/// Makes `conditions` the view's `valid`, unless they cannot be written.
static LogicalResult setConditions(ViewOp view, const Conditions &conditions) {
  if (conditions.empty()) {
    view.removeValidAttr();
    return success();
  }
  SmallVector<Index> indices;
  SmallVector<bool> equalities;
  for (const Condition &condition : conditions) {
    indices.push_back(condition.index);
    equalities.push_back(condition.isEquality);
  }
  AffineMap map = toIndexMap(indices, view.getType());
  if (!map)
    return failure();
  view.setValidAttr(IntegerSetAttr::get(
      IntegerSet::get(map.getNumDims(), 0, map.getResults(), equalities)));
  return success();
}

static Scalar fillOf(ViewOp view) {
  return view.getFillAttr() ? Scalar::of(view.getFillAttr()) : Scalar();
}

static bool isIdentity(ViewOp view) {
  ArrayRef<int64_t> shape = view.getType().getShape();
  auto identity =
      AffineMap::getMultiDimIdentityMap(shape.size(), view.getContext());
  return view.getInput().getType() == view.getType() && view.isTotal() &&
         indicesOf(view.getMap(), shape) == indicesOf(identity, shape);
}

static Attribute foldSmallView(ViewOp view, ArrayRef<Scalar> input) {
  Conditions conditions = allConditions(view);
  ArrayRef<int64_t> shape = view.getType().getShape();
  Index offset = Index::flatten(indicesOf(view.getMap(), shape),
                                view.getInput().getType().getShape());
  SmallVector<Scalar> elements;
  for (int64_t i = 0; i < view.getType().getNumElements(); ++i) {
    SmallVector<int64_t> position = delinearize(i, computeStrides(shape));
    auto coordinate = [&](const Index::Part &part) {
      return Index(position[part.value]);
    };
    bool inside = llvm::all_of(conditions, [&](const Condition &c) {
      return Condition{c.index.substitute(coordinate), c.isEquality}.always();
    });
    elements.push_back(inside ? input[offset.substitute(coordinate).constant()]
                              : fillOf(view));
  }
  return denseOf(view.getType(), elements);
}

static Attribute foldViewToConstant(ViewOp view, Attribute input) {
  if (Attribute empty = foldEmpty(view))
    return empty;
  Conditions conditions = allConditions(view);
  if (view.getInput().getType().getNumElements() == 0 ||
      llvm::any_of(conditions, std::mem_fn(&Condition::never)))
    return denseOf(view.getType(), fillOf(view));
  std::optional<Scalar> splat = splatOf(input);
  if (splat && (conditions.empty() || splat == fillOf(view)))
    return denseOf(view.getType(), *splat);
  if (view.getType().getNumElements() <= kMaxFoldedElements)
    if (auto elements = elementsOf(input))
      return foldSmallView(view, *elements);
  return {};
}

/// Reads through an inner view that fills nothing. The bounds of that view's
/// result become conditions, as the composed map no longer shows them.
static bool skipInnerView(ViewOp view) {
  auto inner = view.getInput().getDefiningOp<ViewOp>();
  if (!inner || !inner.isTotal())
    return false;
  auto composed = composeWithView(inner.getMap(), view);
  AffineMap map =
      composed ? toIndexMap(*composed, view.getType()) : AffineMap();
  if (!map)
    return false;
  Conditions conditions = allConditions(view);
  // Those that repeat a bound of the new input need no stating.
  for (auto [index, extent] :
       llvm::zip(*composed, inner.getInput().getType().getShape()))
    llvm::erase_if(conditions, [&](const Condition &c) {
      return !c.isEquality &&
             (c.index == index || c.index == index * -1 + (extent - 1));
    });
  if (failed(setConditions(view, conditions)))
    return false;
  view.setMap(map);
  view.getInputMutable().assign(inner.getInput());
  return true;
}

/// Simplifies the map, and drops what has no effect.
static bool tidy(ViewOp view) {
  DictionaryAttr before = view->getAttrDictionary();
  if (AffineMap map = simplified(view.getMap(), view.getType()))
    view.setMap(map);
  if (IntegerSetAttr valid = view.getValidAttr()) {
    Conditions conditions = statedConditions(view);
    if (conditions.size() < valid.getValue().getNumConstraints())
      (void)setConditions(view, conditions);
  }
  if (fillOf(view) == Scalar() || view.isTotal())
    view.removeFillAttr();
  return view->getAttrDictionary() != before;
}

OpFoldResult ViewOp::fold(FoldAdaptor adaptor) {
  if (isIdentity(*this))
    return getInput();
  if (Attribute constant = foldViewToConstant(*this, adaptor.getInput()))
    return constant;
  bool skipped = skipInnerView(*this);
  if (skipped && isIdentity(*this))
    return getInput();
  return tidy(*this) || skipped ? getResult() : OpFoldResult();
}
