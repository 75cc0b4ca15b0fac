// Arrays, and how they become tensors.

#include "Array.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

/// Views stop composing at this many parts, since each reshape can double them.
constexpr int kMaxIndexParts = 48;

bool importing::fits(Interval range, Type element) {
  unsigned width = element.getIntOrFloatBitWidth();
  return llvm::isIntN(width, range.low) && llvm::isIntN(width, range.high);
}

SmallVector<Index> importing::positions(ArrayRef<int64_t> shape) {
  SmallVector<Index> result;
  for (auto [dim, extent] : llvm::enumerate(shape))
    result.push_back(Index::variable(dim, extent));
  return result;
}

bool importing::isSupportedShape(ArrayRef<int64_t> shape) {
  int64_t points = 1;
  return llvm::all_of(shape, [&](int64_t extent) {
    return extent >= 0 &&
           !llvm::MulOverflow(points, std::max<int64_t>(extent, 1), points) &&
           points <= kMaxElements;
  });
}

ArrayRef<int64_t> importing::commonShape(ArrayRef<Array> operands) {
  for (const Array &operand : operands)
    if (operand.rank() > 0)
      return operand.shape();
  return {};
}

static AffineMap mapOf(ArrayRef<Index> subscripts, unsigned rank,
                       MLIRContext *context) {
  SmallVector<AffineExpr> results;
  for (const Index &subscript : subscripts)
    results.push_back(subscript.toAffine(context));
  return AffineMap::get(rank, 0, results, context);
}

std::optional<int64_t> Array::asInteger() const {
  auto value = dyn_cast_if_present<IntegerAttr>(constant);
  if (!value)
    return std::nullopt;
  return isSigned() ? value.getValue().getSExtValue()
                    : int64_t(value.getValue().getZExtValue());
}

std::optional<double> Array::asFloat() const {
  if (auto value = dyn_cast_if_present<FloatAttr>(constant))
    return value.getValueAsDouble();
  return std::nullopt;
}

std::optional<Index> Array::asIndex() const {
  if (source || !isSigned())
    return std::nullopt;
  if (!constant)
    return Index::from(map.getResult(0), shape());
  int64_t value = asInteger().value_or(0);
  if (value < -kMaxElements || value > kMaxElements)
    return std::nullopt;
  return Index(value);
}

SmallBitVector Array::varying() const {
  return constant ? SmallBitVector(rank()) : ~getUnusedDimsBitVector(map);
}

Array Array::splat(ArrayRef<int64_t> shape, TypedAttr value) {
  return {RankedTensorType::get(shape, value.getType()), value};
}

Array Array::zeros(ArrayRef<int64_t> shape, Type element) {
  return splat(shape, Builder(element.getContext()).getZeroAttr(element));
}

Array Array::iota(ArrayRef<int64_t> shape, const Index &index, Type element) {
  if (index.parts().empty() || llvm::is_contained(shape, 0))
    return splat(shape, IntegerAttr::get(element, index.constant()));
  return {RankedTensorType::get(shape, element), nullptr, nullptr,
          mapOf(index, shape.size(), element.getContext())};
}

Array Array::of(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (llvm::is_contained(type.getShape(), 0))
    return zeros(type.getShape(), type.getElementType());
  return {type, nullptr, tensor,
          mapOf(positions(type.getShape()), type.getRank(), type.getContext())};
}

Array Array::number(double value) const {
  return splat({}, FloatAttr::get(element(), value));
}

Array Array::integer(int64_t value) const {
  return splat(
      {}, IntegerAttr::get(element(), APInt(64, value).zextOrTrunc(width())));
}

ArrayBuilder::ArrayBuilder(Block &block, Location loc)
    : loc(loc), builder(loc.getContext()) {
  builder.setInsertionPointToEnd(&block);
}

unsigned ArrayBuilder::SameOp::getHashValue(Operation *op) {
  return OperationEquivalence::computeHash(
      op, OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue,
      OperationEquivalence::IgnoreLocations);
}

bool ArrayBuilder::SameOp::isEqual(Operation *a, Operation *b) {
  auto isKey = [](Operation *op) {
    return op == getEmptyKey() || op == getTombstoneKey();
  };
  return a == b || (!isKey(a) && !isKey(b) &&
                    OperationEquivalence::isEquivalentTo(
                        a, b, OperationEquivalence::IgnoreLocations));
}

Value ArrayBuilder::intern(Operation *op) {
  auto [known, isNew] = ops.insert(op);
  if (!isNew)
    op->erase();
  return (*known)->getResult(0);
}

Operation *ArrayBuilder::clone(Operation *op, ArrayRef<Array> operands) {
  auto inputs = llvm::map_to_vector(
      operands, [&](const Array &operand) { return materialize(operand); });
  Operation *copy = builder.clone(*op);
  copy->setOperands(inputs);
  return copy;
}

Array ArrayBuilder::elements(ElementsAttr value) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (dense && dense.isSplat() && !dense.empty())
    return Array::splat(dense.getType().getShape(),
                        cast<TypedAttr>(dense.getSplatValue<Attribute>()));
  return Array::of(
      intern(ConstantOp::create(builder, loc, cast<TypedAttr>(value))));
}

Array ArrayBuilder::iota(ArrayRef<int64_t> shape, const Index &index) {
  return Array::iota(shape, index, builder.getI64Type());
}

Array ArrayBuilder::position(ArrayRef<int64_t> shape, unsigned dim) {
  return iota(shape, Index::variable(dim, shape[dim]));
}

Value ArrayBuilder::view(Value source, ArrayRef<int64_t> shape,
                         ArrayRef<Index> subscripts, IntegerSet valid,
                         TypedAttr fill) {
  auto type = cast<RankedTensorType>(source.getType());
  if (!valid && type.getShape() == shape &&
      llvm::equal(subscripts, positions(shape)))
    return source;
  AffineMap map = mapOf(subscripts, shape.size(), builder.getContext());
  return intern(ViewOp::create(
      builder, loc, type.clone(shape), source, AffineMapAttr::get(map),
      valid ? IntegerSetAttr::get(valid) : IntegerSetAttr(), fill));
}

Value ArrayBuilder::materialize(const Array &array) {
  if (array.constant)
    return intern(ConstantOp::create(
        builder, loc,
        cast<TypedAttr>(DenseElementsAttr::get(
            array.type, ArrayRef<Attribute>(array.constant)))));
  if (!array.source)
    return intern(IotaOp::create(builder, loc, array.type, array.map));
  Value source = array.source;
  if (elementType(source) != array.element())
    source = intern(CastOp::create(
        builder, loc, pointwiseType(array.element(), source), source));
  auto subscripts =
      llvm::map_to_vector(array.map.getResults(), [&](AffineExpr expr) {
        return Index::from(expr, array.shape());
      });
  return view(source, array.shape(), subscripts);
}

Value ArrayBuilder::materialize(const Array &array,
                                const SmallBitVector &dims) {
  SmallVector<int64_t> shape;
  for (unsigned dim : dims.set_bits())
    shape.push_back(array.shape()[dim]);
  Array compact = array;
  compact.type = array.type.clone(shape);
  if (array.map)
    compact.map = compressDims(array.map, ~dims);
  return materialize(compact);
}

Array ArrayBuilder::spread(Value tensor, ArrayRef<int64_t> shape,
                           const SmallBitVector &dims) {
  SmallVector<Index> subscripts;
  for (unsigned dim : dims.set_bits())
    subscripts.push_back(Index::variable(dim, shape[dim]));
  return read(Array::of(tensor), shape, subscripts);
}

Array ArrayBuilder::broadcast(const Array &array, ArrayRef<int64_t> shape) {
  return array.rank() > 0 || shape.empty() ? array : read(array, shape, {});
}

/// Takes the parts of `index` from `budget`, and tells whether any is left.
static bool spend(const Index &index, int &budget) {
  return llvm::all_of(index.parts(), [&](const Index::Part &part) {
    --budget;
    return budget > 0 && (!part.inner || spend(*part.inner, budget));
  });
}

static bool isSmall(const Index &index) {
  int budget = kMaxIndexParts;
  return spend(index, budget);
}

static bool inRange(ArrayRef<Index> subscripts, ArrayRef<int64_t> shape) {
  return llvm::all_of(llvm::zip_equal(subscripts, shape), [](auto pair) {
    return std::get<0>(pair).range().within(std::get<1>(pair));
  });
}

/// The one element of a constant tensor that fixed subscripts name, if they do.
static TypedAttr knownElement(Value source, ArrayRef<Index> subscripts) {
  auto constant = source.getDefiningOp<ConstantOp>();
  auto dense =
      constant ? dyn_cast<DenseElementsAttr>(constant.getValue()) : nullptr;
  if (!dense)
    return nullptr;
  Index offset = Index::flatten(subscripts, dense.getType().getShape());
  if (!offset.parts().empty())
    return nullptr;
  return cast<TypedAttr>(dense.getValues<Attribute>()[offset.constant()]);
}

/// Whether subscripts stay so near their range that composing cannot overflow.
static bool nearRange(ArrayRef<Index> subscripts, ArrayRef<int64_t> shape) {
  double scale = 1;
  for (auto [subscript, extent] : llvm::zip_equal(subscripts, shape)) {
    Interval range = subscript.range();
    scale *= double(std::max({-range.low, range.high, extent}));
  }
  return scale <= double(kMaxElements);
}

Array ArrayBuilder::read(const Array &array, ArrayRef<int64_t> shape,
                         ArrayRef<Index> subscripts) {
  if (array.constant)
    return Array::splat(shape, array.constant);
  if (llvm::is_contained(shape, 0))
    return Array::zeros(shape, array.element());

  SmallVector<Index> composed;
  bool composes = nearRange(subscripts, array.shape());
  for (AffineExpr expr : array.map.getResults()) {
    if (!composes)
      break;
    composed.push_back(Index::from(expr, [&](AffineExpr dim) {
      return subscripts[cast<AffineDimExpr>(dim).getPosition()];
    }));
    composes = isSmall(composed.back());
  }
  Value source = array.source;
  if (composes && !source) {
    Interval range = composed.front().range();
    if (fits(range, array.element()) && llvm::isInt<47>(range.low) &&
        llvm::isInt<47>(range.high))
      return Array::iota(shape, composed.front(), array.element());
  }
  if (!composes || !source) {
    source = materialize(array);
    composed.assign(subscripts.begin(), subscripts.end());
  }

  Array result{array.type.clone(shape), nullptr, source,
               mapOf(composed, shape.size(), builder.getContext())};
  if (inRange(composed, cast<ShapedType>(source.getType()).getShape())) {
    TypedAttr known = knownElement(source, composed);
    return known ? convert(Array::splat(shape, known), array.element())
                 : result;
  }
  // A view that can leave its input is a tensor of its own.
  SmallBitVector dims = result.varying();
  return spread(materialize(result, dims), shape, dims);
}

Array ArrayBuilder::stored(const Array &array) {
  if (!array.source || isa<BlockArgument>(array.source) ||
      isa<ConstantOp, ContiguousOp>(array.source.getDefiningOp()))
    return array;
  Array result = array;
  result.source = intern(ContiguousOp::create(builder, loc, array.source));
  return result;
}

Array ArrayBuilder::unknown(const Array &array) {
  Value input = materialize(array);
  return Array::of(intern(ContiguousOp::create(builder, loc, input)));
}
