// From positional dimensions to named axes. An axis may be unified or factored
// by any later op, so a first walk only settles the axes and leaves a recipe
// for each term, and the recipes run once all axes are known.

#include "AxisNaming.h"

#include "../Subscripts.h"
#include "AxisUnifier.h"
#include "Sizes.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// A tensor as a term, with the axes of each of its dimensions.
struct Named {
  /// The position of its recipe.
  unsigned term;
  SmallVector<Dim> dims;
};

/// Dimensions of an operand, and the positions at which they are read.
using Replacements = std::vector<std::pair<Dim, Index>>;

class Namer {
public:
  Namer(MLIRContext *context, function_ref<bool(Operation *)> isFree,
        const Layouts &layouts)
      : b(context), loc(b.getUnknownLoc()), isFree(isFree), layouts(layouts) {}

  void addInput(Value value) { inputs.try_emplace(value); }
  FailureOr<NamedRegion> run(ArrayRef<Operation *> ops, ArrayRef<Value> outputs,
                             unsigned mostAxes);

private:
  Named name(Value value);
  Named name(Operation *op);
  Named nameInput(Value value);
  Named namePointwise(Operation *op);
  Named nameReduction(ReduceOp reduce);
  Named nameView(ViewOp view);
  Named nameGather(GatherOp gather);

  unsigned depthBehind(Operation *op) const;
  unsigned depthOf(Value value) const;
  SmallVector<Dim> freshDims(Value value);
  Index indexAt(AffineExpr expr, ArrayRef<Dim> dims);
  unsigned conform(const Named &operand, ArrayRef<Dim> dims);
  unsigned readAt(const Named &operand, ArrayRef<Index> positions,
                  ArrayRef<unsigned> symbols = {});
  unsigned replace(unsigned term, const Replacements &replacements,
                   ArrayRef<unsigned> symbols = {});
  void noteLayout(ArrayRef<Dim> dims, double weight);
  void unifyRereads();
  Dim orderAxes();
  OwningOpRef<RegionOp> emit(const Dim &order, ArrayRef<Value> outputs);

  /// Leaves a recipe.
  unsigned defer(std::function<Value()> recipe) {
    recipes.emplace_back(loc, std::move(recipe));
    return recipes.size() - 1;
  }

  // For recipes alone.
  AffineExpr affine(const Index &index);
  Value integer(Type element, int64_t value);
  Value castTo(Type element, Value term);
  Value test(const Index &index, bool isEquality);
  Value clamped(Value index, int64_t extent);
  Value widened(Value summand);

  OpBuilder b;
  Location loc;
  function_ref<bool(Operation *)> isFree;
  const Layouts &layouts;
  AxisUnifier unifier;
  DenseMap<Value, Named> computed;
  /// For each of those, the most reductions in a row that lead to it.
  DenseMap<Value, unsigned> depths;
  /// The dimensions of each use of each input.
  llvm::MapVector<Value, SmallVector<SmallVector<Dim>, 2>> inputs;
  std::vector<std::pair<Location, std::function<Value()>>> recipes;
  std::vector<Value> terms;
  SmallVector<std::pair<SmallVector<Dim>, double>> usedLayouts;
  DenseMap<unsigned, unsigned> numbers;
  SmallVector<Axis> axes;
};

} // namespace

static ArrayRef<int64_t> shapeOf(Value value) {
  return cast<RankedTensorType>(value.getType()).getShape();
}

unsigned Namer::depthBehind(Operation *op) const {
  unsigned depth = 0;
  for (Value operand : op->getOperands())
    depth = std::max(depth, depthOf(operand));
  return depth + op->hasTrait<Reduction>();
}

unsigned Namer::depthOf(Value value) const {
  Operation *op = value.getDefiningOp();
  return !computed.contains(value) && op && isFree(op) ? depthBehind(op)
                                                       : depths.lookup(value);
}

SmallVector<Dim> Namer::freshDims(Value value) {
  SmallVector<Dim> dims;
  for (int64_t extent : shapeOf(value))
    dims.push_back(unifier.fresh(extent));
  unifier.separate(dims);
  noteLayout(dims, 1e-6);
  return dims;
}

Index Namer::indexAt(AffineExpr expr, ArrayRef<Dim> dims) {
  return Index::from(expr, [&](AffineExpr leaf) {
    return unifier.position(dims[cast<AffineDimExpr>(leaf).getPosition()]);
  });
}

/// Inputs and free ops get new axes at each use, so they never tie their users
/// together. Uses that end up alike become one term again.
Named Namer::name(Value value) {
  if (auto known = computed.find(value); known != computed.end())
    return known->second;
  Operation *op = value.getDefiningOp();
  return op && isFree(op) ? name(op) : nameInput(value);
}

Named Namer::nameInput(Value value) {
  SmallVector<Dim> dims = freshDims(value);
  inputs[value].push_back(dims);
  unsigned position = inputs.find(value) - inputs.begin();
  SmallVector<Dim> stored = layouts.arrange(value, dims);
  noteLayout(stored, 0.01);
  return {defer([=, this]() -> Value {
            auto at = llvm::map_to_vector(stored, [&](const Dim &d) {
              return affine(unifier.position(d));
            });
            return LoadOp::create(b, loc, b.getBlock()->getArgument(position),
                                  at);
          }),
          dims};
}

Named Namer::name(Operation *op) {
  llvm::SaveAndRestore location(loc, op->getLoc());
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto value =
        cast<DenseElementsAttr>(constant.getValue()).getSplatValue<TypedAttr>();
    return {defer([=, this] { return ConstantOp::create(b, loc, value); }),
            freshDims(constant)};
  }
  if (auto iota = dyn_cast<IotaOp>(op)) {
    SmallVector<Dim> dims = freshDims(iota);
    Index index = indexAt(iota.getMap().getResult(0), dims);
    Type element = elementType(iota);
    return {defer([=, this] {
              return IndexOp::create(b, loc, element, affine(index));
            }),
            dims};
  }
  if (auto view = dyn_cast<ViewOp>(op))
    return nameView(view);
  if (auto gather = dyn_cast<GatherOp>(op))
    return nameGather(gather);
  if (ReduceOp reduce{op})
    return nameReduction(reduce);
  return isa<ContiguousOp>(op) ? name(op->getOperand(0)) : namePointwise(op);
}

/// The term of `operand` over `dims`, renaming what cannot be unified.
unsigned Namer::conform(const Named &operand, ArrayRef<Dim> dims) {
  Replacements renamed;
  for (auto [own, wanted] : llvm::zip_equal(operand.dims, dims))
    if (!unifier.unify(own, wanted))
      renamed.emplace_back(own, unifier.position(wanted));
  return replace(operand.term, renamed);
}

Named Namer::namePointwise(Operation *op) {
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value v) { return name(v); });
  // The operand that lies behind the most work sets the names, since renaming
  // it would cost a copy, and part it from the reductions that it waits for.
  auto lead = llvm::max_element(op->getOperands(), [&](Value x, Value y) {
    return std::pair(depthOf(x), computed.contains(x)) <
           std::pair(depthOf(y), computed.contains(y));
  });
  SmallVector<Dim> dims = operands[lead - op->operand_begin()].dims;
  auto parts = llvm::map_to_vector(
      operands, [&](const Named &operand) { return conform(operand, dims); });
  return {defer([=, this] {
            auto values = llvm::map_to_vector(
                parts, [&](unsigned t) { return terms[t]; });
            Operation *term = b.clone(*op);
            term->setOperands(values);
            term->getResult(0).setType(
                pointwiseType(elementType(op->getResult(0)), values));
            return term->getResult(0);
          }),
          dims};
}

static bool isZero(Value term) {
  auto number = term.getDefiningOp<ConstantOp>();
  return number && cast<FloatAttr>(number.getValue()).getValue().isPosZero();
}

/// A narrow float summand in f32. A product is widened before it is taken.
Value Namer::widened(Value summand) {
  Type element = elementType(summand);
  if (!element.isF16() && !element.isBF16())
    return summand;
  // The mask of a dynamic dimension does not round what it lets through.
  if (auto call = summand.getDefiningOp<CallOp>();
      call && call.getCallee() == Function::Select &&
      sizeTest(call.getOperand(0)) && isZero(call.getOperand(2))) {
    Value zero = ConstantOp::create(b, loc, b.getZeroAttr(b.getF32Type()));
    return CallOp::create(
        b, loc, Function::Select,
        ValueRange{call.getOperand(0), widened(call.getOperand(1)), zero});
  }
  auto product = summand.getDefiningOp<MulOp>();
  if (!product)
    return castTo(b.getF32Type(), summand);
  auto widen = [&](Value factor) {
    return elementType(factor) == element ? castTo(b.getF32Type(), factor)
                                          : factor;
  };
  Value lhs = widen(product.getLhs());
  return MulOp::create(b, loc, lhs, widen(product.getRhs()));
}

Named Namer::nameReduction(ReduceOp reduce) {
  Named input = name(reduce.getInput());
  SmallVector<Dim> kept;
  Dim reduced;
  auto isReduced = [&](size_t i) {
    return llvm::is_contained(reduce.getDims().asArrayRef(), i);
  };
  for (auto [i, dim] : llvm::enumerate(input.dims))
    if (!isReduced(i))
      kept.push_back(dim);
  for (unsigned i : layouts.orderOf(reduce.getInput()))
    if (isReduced(i))
      llvm::append_range(reduced, input.dims[i]);
  return {defer([=, this, from = input.term] {
            Value term = reduce.isSum() ? widened(terms[from]) : terms[from];
            Dim atoms = unifier.atoms(reduced);
            for (unsigned axis : llvm::reverse(atoms)) {
              TileAttr over = serialTile(b.getContext(), numbers.at(axis));
              term = reduce.isSum()
                         ? Value(SumReduceOp::create(b, loc, term, over))
                         : Value(MaxReduceOp::create(b, loc, term, over));
            }
            return castTo(elementType(terms[from]), term);
          }),
          kept};
}

/// The axes of which `index` is the row-major position, if they span `extent`.
static std::optional<Dim> asDim(const Index &index, int64_t extent) {
  auto parts = llvm::to_vector(index.parts());
  llvm::sort(parts, [](auto &x, auto &y) { return x.scale < y.scale; });
  Dim dim;
  int64_t stride = 1;
  for (const Index::Part &part : parts) {
    if (part.inner || part.value >= Index::kFirstSymbol || part.scale != stride)
      return std::nullopt;
    dim.insert(dim.begin(), part.value);
    stride *= part.range.high + 1;
  }
  if (index.constant() != 0 || stride != extent)
    return std::nullopt;
  return dim;
}

/// The term of `operand` at `positions`. A dimension that is only moved, merged
/// or split keeps its axes.
unsigned Namer::readAt(const Named &operand, ArrayRef<Index> positions,
                       ArrayRef<unsigned> symbols) {
  for (const Index &position : positions)
    unifier.factorFor(position);
  Replacements replacements;
  for (auto [dim, position] : llvm::zip_equal(operand.dims, positions)) {
    int64_t extent = unifier.position(dim).range().high + 1;
    std::optional<Dim> same = asDim(unifier.resolve(position), extent);
    if (!same || !unifier.unify(dim, *same))
      replacements.emplace_back(dim, position);
  }
  return replace(operand.term, replacements, symbols);
}

unsigned Namer::replace(unsigned term, const Replacements &replacements,
                        ArrayRef<unsigned> symbols) {
  if (replacements.empty())
    return term;
  return defer([=, this, symbols = llvm::to_vector(symbols)]() -> Value {
    Value input = terms[term];
    Substitution substitution;
    Subscripts replaced;
    for (auto [dim, position] : replacements) {
      Dim atoms = unifier.atoms(dim);
      for (unsigned atom : llvm::reverse(atoms)) {
        int64_t extent = unifier.extent(atom);
        AffineExpr self = b.getAffineDimExpr(numbers.at(atom));
        AffineExpr index =
            affine(atom == atoms.front() ? position : position.mod(extent));
        position = position.floorDiv(extent);
        if (index == self || !digitsOf(input).depth(numbers.at(atom)))
          continue;
        substitution[numbers.at(atom)] = index;
        replaced.indices.push_back(self);
      }
    }
    if (substitution.empty())
      return input;
    auto values =
        llvm::map_to_vector(symbols, [&](unsigned t) { return terms[t]; });
    if (auto load = input.getDefiningOp<LoadOp>();
        load && load.getSymbols().empty()) {
      Subscripts at =
          Subscripts{llvm::to_vector(load.getSubscripts().getResults())}
              .substitute(substitution, values, axes);
      return LoadOp::create(b, loc, load.getSource(), at.indices, at.symbols);
    }
    Subscripts at = replaced.substitute(substitution, values, axes);
    for (auto [axis, index] : llvm::zip(replaced.indices, at.indices))
      substitution[cast<AffineDimExpr>(axis).getPosition()] = index;
    return ReindexOp::create(b, loc, input, substitution, at.symbols);
  });
}

Named Namer::nameView(ViewOp view) {
  Named input = name(view.getInput());
  SmallVector<Dim> dims = freshDims(view);
  SmallVector<Index> positions;
  // Each is `index >= 0`, or `index == 0`.
  SmallVector<std::pair<Index, bool>> conditions;
  auto require = [&](const Index &index, bool isEquality) {
    if (isEquality ? index != 0 : index.range().low < 0)
      conditions.emplace_back(index, isEquality);
  };
  for (auto [expr, extent] :
       llvm::zip(view.getMap().getResults(), shapeOf(view.getInput()))) {
    positions.push_back(indexAt(expr, dims));
    require(positions.back(), false);
    require(positions.back() * -1 + (extent - 1), false);
  }
  if (std::optional<IntegerSet> valid = view.getValid())
    for (unsigned i = 0; i < valid->getNumConstraints(); ++i)
      require(indexAt(valid->getConstraint(i), dims), valid->isEq(i));

  unsigned read = readAt(input, positions);
  if (conditions.empty())
    return {read, dims};
  TypedAttr fill = view.getFill().value_or(b.getZeroAttr(elementType(view)));
  return {defer([=, this] {
            Value all;
            for (const auto &[index, isEquality] : conditions) {
              Value holds = test(index, isEquality);
              all = all ? MulOp::create(b, loc, all, holds) : holds;
            }
            Value other = ConstantOp::create(b, loc, fill);
            return CallOp::create(b, loc, Function::Select,
                                  ValueRange{all, terms[read], other});
          }),
          dims};
}

Named Namer::nameGather(GatherOp gather) {
  Named input = name(gather.getInput());
  SmallVector<Dim> dims = freshDims(gather);
  SmallVector<Index> positions;
  SmallVector<unsigned> symbols;
  for (auto [index, extent] :
       llvm::zip(gather.getIndices(), shapeOf(gather.getInput()))) {
    if (auto iota = index.getDefiningOp<IotaOp>()) {
      Index position = indexAt(iota.getMap().getResult(0), dims);
      unsigned bits = elementType(iota).getIntOrFloatBitWidth();
      if (position.range().within(extent) && llvm::isIntN(bits, extent - 1)) {
        positions.push_back(position);
        continue;
      }
    }
    unsigned term = conform(name(index), dims);
    positions.push_back(Index::symbol(symbols.size()));
    symbols.push_back(
        defer([=, this, n = extent] { return clamped(terms[term], n); }));
  }
  return {readAt(input, positions, symbols), dims};
}

AffineExpr Namer::affine(const Index &index) {
  return unifier.resolve(index)
      .substitute([&](const Index::Part &part) {
        return Index::variable(part.value < Index::kFirstSymbol
                                   ? numbers.at(part.value)
                                   : part.value,
                               part.range.high + 1);
      })
      .toAffine(b.getContext());
}

Value Namer::integer(Type element, int64_t value) {
  return ConstantOp::create(b, loc, b.getIntegerAttr(element, value));
}

Value Namer::castTo(Type element, Value term) {
  if (elementType(term) == element)
    return term;
  return CastOp::create(b, loc, pointwiseType(element, term), term);
}

Value Namer::test(const Index &index, bool isEquality) {
  // The constant goes to the other side, so that tests of one position share
  // it.
  Index varying = index + -index.constant();
  int64_t bound = -index.constant();
  bool flip = !varying.parts().empty() && varying.parts().front().scale < 0;
  if (flip) {
    varying = varying * -1;
    bound = -bound;
  }
  Interval range = varying.range();
  int64_t largest = std::max({-range.low, range.high, std::abs(bound) + 1});
  Type element = b.getIntegerType(llvm::isInt<32>(largest) ? 32 : 64);
  Value term = IndexOp::create(b, loc, element, affine(varying));
  if (isEquality)
    return CallOp::create(b, loc, Function::Equal,
                          ValueRange{term, integer(element, bound)});
  return flip ? LessThanOp::create(b, loc, term, integer(element, bound + 1))
              : LessThanOp::create(b, loc, integer(element, bound - 1), term);
}

/// `index` as an i32 or i64 in [0, extent).
Value Namer::clamped(Value index, int64_t extent) {
  Type element = elementType(index);
  if (!element.isInteger(64) &&
      !(element.isSignlessInteger(32) && llvm::isInt<32>(extent)))
    index = castTo(element = b.getI64Type(), index);
  index = CallOp::create(b, loc, Function::Min,
                         ValueRange{index, integer(element, extent - 1)});
  if (element.isUnsignedInteger())
    return castTo(b.getI64Type(), index);
  return CallOp::create(b, loc, Function::Max,
                        ValueRange{index, integer(element, 0)});
}

void Namer::noteLayout(ArrayRef<Dim> dims, double weight) {
  usedLayouts.emplace_back(dims, weight);
}

/// Two passes along one input take the same axis where nothing stands in the
/// way, so that rules can see that they walk the same data.
void Namer::unifyRereads() {
  auto extents = [&](const Dim &dim) {
    return llvm::map_to_vector(unifier.atoms(dim), [&](unsigned atom) {
      return unifier.extent(atom);
    });
  };
  for (const auto &uses : llvm::make_second_range(inputs))
    for (const auto &[before, after] : llvm::zip(uses, llvm::drop_begin(uses)))
      for (auto [x, y] : llvm::zip(before, after))
        if (extents(x) == extents(y))
          unifier.unify(x, y);
}

/// Axes that tend to have long strides come first, so that ascending axes are a
/// good default layout for any value.
Dim Namer::orderAxes() {
  llvm::MapVector<unsigned, std::pair<double, double>> strides;
  for (const auto &[dims, weight] : usedLayouts) {
    double logStride = 0;
    for (const Dim &dim : llvm::reverse(dims)) {
      Dim atoms = unifier.atoms(dim);
      for (unsigned atom : llvm::reverse(atoms)) {
        strides[atom].first += weight * logStride;
        strides[atom].second += weight;
        logStride += llvm::Log2_64_Ceil(unifier.extent(atom));
      }
    }
  }
  auto order = strides.takeVector();
  llvm::stable_sort(order, [](const auto &x, const auto &y) {
    return x.second.first / x.second.second > y.second.first / y.second.second;
  });
  return Dim(llvm::make_first_range(order));
}

/// Runs the recipes, with the atoms of `order` as the region's axes.
OwningOpRef<RegionOp> Namer::emit(const Dim &order, ArrayRef<Value> outputs) {
  axes.clear();
  terms.clear();
  for (unsigned atom : order) {
    numbers[atom] = axes.size();
    axes.push_back({unifier.extent(atom)});
  }
  Location where = outputs.back().getLoc();
  b.clearInsertionPoint();
  OwningOpRef<RegionOp> region = RegionOp::create(
      b, where, "", AxesAttr::get(b.getContext(), axes), ArrayRef<int64_t>());
  Block *body = b.createBlock(&region->getBodyRegion());
  for (Value input : llvm::make_first_range(inputs))
    body->addArgument(layouts.typeOf(input), input.getLoc());
  for (auto &[from, recipe] : recipes) {
    loc = from;
    terms.push_back(recipe());
  }
  SmallVector<Value> stores;
  for (Value output : outputs) {
    const Named &named = computed.at(output);
    auto at = llvm::map_to_vector(
        layouts.arrange(output, named.dims),
        [&](const Dim &d) { return affine(unifier.position(d)); });
    stores.push_back(StoreOp::create(
        b, output.getLoc(), layouts.typeOf(output), terms[named.term],
        subscriptMap(at, b.getContext()), nullptr));
  }
  YieldOp::create(b, where, stores);

  IRRewriter rewriter(b.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, *region);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
  // Equal stores were merged too, but each result needs its own.
  b.setInsertionPoint(&body->back());
  DenseSet<Value> seen;
  for (OpOperand &result : body->back().getOpOperands())
    if (!seen.insert(result.get()).second)
      result.set(b.clone(*result.get().getDefiningOp())->getResult(0));
  return region;
}

static DigitSet mentionedDigits(RegionOp region) {
  DigitSet digits;
  for (Operation &op : region.getBody()->without_terminator()) {
    if (auto store = dyn_cast<StoreOp>(op))
      digits |= DigitSet::of(store.getSubscripts().getResults());
    else
      digits |= digitsOf(op.getResult(0));
    if (ReduceOp reduce{&op})
      digits |= reduce.getOver().getDigits();
  }
  return digits;
}

FailureOr<NamedRegion> Namer::run(ArrayRef<Operation *> ops,
                                  ArrayRef<Value> outputs, unsigned mostAxes) {
  for (Operation *op : ops) {
    Named named = name(op);
    // A summand's dimensions are in loop order, which says nothing of layout.
    if (!op->hasOneUse() || !ReduceOp(*op->user_begin()))
      noteLayout(layouts.arrange(op->getResult(0), named.dims), 1);
    computed.try_emplace(op->getResult(0), std::move(named));
    depths[op->getResult(0)] = depthBehind(op);
  }
  unifyRereads();
  Dim order = orderAxes();
  if (order.size() > mostAxes)
    return failure();

  // An axis of an input that is only ever sliced is in no term in the end.
  OwningOpRef<RegionOp> region = emit(order, outputs);
  DigitSet mentioned = mentionedDigits(*region);
  if (size_t count = mentioned.axes().size(); count < order.size()) {
    std::ranges::stable_partition(order, [&](unsigned atom) {
      return mentioned.depth(numbers.at(atom)) > 0;
    });
    region = emit(order, outputs);
    region->setAxesAttr(
        AxesAttr::get(b.getContext(), ArrayRef(axes).take_front(count)));
  }
  return NamedRegion{std::move(region),
                     SmallVector<Value>(llvm::make_first_range(inputs))};
}

FailureOr<NamedRegion> luminal::nameAxes(ArrayRef<Operation *> ops,
                                         ArrayRef<Value> outputs,
                                         function_ref<bool(Operation *)> isFree,
                                         const Layouts &layouts,
                                         unsigned mostAxes, Value firstInput) {
  Namer namer(ops.front()->getContext(), isFree, layouts);
  if (firstInput)
    namer.addInput(firstInput);
  return namer.run(ops, outputs, mostAxes);
}
