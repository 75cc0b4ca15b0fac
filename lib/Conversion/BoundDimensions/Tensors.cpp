// The `tensor` dialect. Where elements move by an amount that each call
// chooses, the result is generated from computed subscripts. The importer makes
// a view of it if they turn out to follow from the position alone.

#include "Bounder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::luminal::bounding {

static Value valueOf(Bounder &bounder, OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return value;
  return bounder.indexOf(cast<IntegerAttr>(cast<Attribute>(index)).getInt());
}

static FailureOr<Shape> checkedShape(Bounder &bounder, Operation *op,
                                     ArrayRef<OpFoldResult> sizes) {
  FailureOr<Shape> shape = bounder.numbersOf(op, sizes);
  if (succeeded(shape) && failed(bounder.requireShape(op, *shape)))
    return failure();
  return shape;
}

static Size productOf(ArrayRef<Size> shape) {
  Size product = 1;
  for (const Size &size : shape)
    product = product * size;
  return product;
}

/// An op whose operands from `first` on are the sizes of its result's `?`.
static LogicalResult boundSizes(Bounder &bounder, Operation *op,
                                unsigned first) {
  Value result = op->getResult(0);
  FailureOr<Shape> shape = checkedShape(
      bounder, op,
      getMixedValues(cast<ShapedType>(result.getType()).getShape(),
                     op->getOperands().drop_front(first), op->getContext()));
  if (failed(shape))
    return failure();
  op->eraseOperands(first, op->getNumOperands() - first);
  bounder.setShape(result, *shape);
  for (Region &body : op->getRegions())
    for (auto [index, size] : llvm::zip_equal(body.getArguments(), *shape))
      bounder.indices[index] = size;
  return bounder.visitRegions(op);
}

static LogicalResult bound(Bounder &bounder, tensor::EmptyOp op) {
  return boundSizes(bounder, op, 0);
}

static LogicalResult bound(Bounder &bounder, tensor::GenerateOp op) {
  return boundSizes(bounder, op, 0);
}

static LogicalResult bound(Bounder &bounder, tensor::SplatOp op) {
  return boundSizes(bounder, op, 1);
}

static LogicalResult bound(Bounder &bounder, tensor::CastOp op) {
  return bounder.replace(op, op->getOperand(0));
}

static LogicalResult bound(Bounder &bounder, tensor::BitcastOp op) {
  Operation *copy = bounder.builder.clone(*op);
  bounder.setShape(copy->getResult(0), bounder.shapeOf(op->getOperand(0)));
  return bounder.replace(op, copy->getResults());
}

static LogicalResult bound(Bounder &bounder, tensor::RankOp op) {
  Shape shape = bounder.shapeOf(op->getOperand(0));
  return bounder.replace(op, bounder.indexOf(std::ssize(shape)));
}

static LogicalResult bound(Bounder &bounder, tensor::DimOp op) {
  std::optional<Size> axis = bounder.numberOf(op->getOperand(1));
  for (auto [dim, size] : llvm::enumerate(bounder.shapeOf(op->getOperand(0))))
    if (axis == Size(int64_t(dim)))
      return bounder.replace(op, bounder.indexOf(size));
  return refuse(op) << "its dimension is dynamic or out of range";
}

static LogicalResult bound(Bounder &bounder, tensor::ExtractOp op) {
  for (auto [subscript, size] :
       llvm::zip_equal(op->getOpOperands().drop_front(),
                       bounder.shapeOf(op->getOperand(0))))
    subscript.set(bounder.clamp(subscript.get(), size));
  return success();
}

static LogicalResult bound(Bounder &bounder, tensor::InsertOp op) {
  bounder.setShape(op.getResult(), bounder.shapeOf(op->getOperand(1)));
  return success();
}

/// Sets the subscripts of the axes `from` to the element that is at `position`
/// of the axes `to`, which hold as many. The outermost sizes do not matter.
static void regroup(Bounder &bounder, ArrayRef<Size> to,
                    ArrayRef<Value> position, ArrayRef<Size> from,
                    MutableArrayRef<Value> subscripts) {
  ImplicitLocOpBuilder &b = bounder.builder;
  Value offset;
  bool isFixed = true;
  for (auto [size, index] : llvm::zip_equal(to, position)) {
    if (size == 1)
      continue;
    if (offset) {
      isFixed &= size.asConstant().has_value();
      offset = arith::MulIOp::create(b, offset, bounder.indexOf(size));
    }
    offset = offset ? arith::AddIOp::create(b, offset, index) : index;
  }
  if (!offset)
    offset = bounder.indexOf(0);
  size_t outermost =
      llvm::find_if(from, [](auto &size) { return size != 1; }) - from.begin();
  for (size_t dim = from.size(); dim-- > 0;) {
    const Size &size = from[dim];
    Value subscript = offset;
    if (size == 1) {
      subscript = bounder.indexOf(0);
    } else if (dim != outermost) {
      isFixed &= size.asConstant().has_value();
      Value divisor = bounder.indexOf(bounder.sizes.max(size, 1));
      subscript = arith::RemSIOp::create(b, offset, divisor);
      offset = arith::DivSIOp::create(b, offset, divisor);
    }
    // The clamp tells the producer that its padding is not needed.
    subscripts[dim] = isFixed ? subscript : bounder.clamp(subscript, size);
  }
}

static LogicalResult reshape(Bounder &bounder, Operation *op,
                             const FailureOr<Shape> &result) {
  if (failed(result))
    return failure();
  Value source = op->getOperand(0);
  Shape sourceShape = bounder.shapeOf(source);
  ArrayRef<Size> from = sourceShape, to = *result;
  if (failed(bounder.requireEqual(op, productOf(from), productOf(to))))
    return failure();
  auto element = [&](const Values &position) {
    Values subscripts(from.size());
    size_t fromStart = 0, toStart = 0;
    auto closeGroup = [&](size_t fromEnd, size_t toEnd) {
      size_t taken = fromEnd - fromStart, given = toEnd - toStart;
      regroup(bounder, to.slice(toStart, given),
              ArrayRef(position).slice(toStart, given),
              from.slice(fromStart, taken),
              MutableArrayRef(subscripts).slice(fromStart, taken));
      fromStart = fromEnd;
      toStart = toEnd;
    };
    for (size_t i = 1; i < from.size(); ++i)
      for (size_t j = toStart + 1; j < to.size() && fromStart < i; ++j)
        if (productOf(from.take_front(i)) == productOf(to.take_front(j)))
          closeGroup(i, j);
    closeGroup(from.size(), to.size());
    return bounder.extract(source, subscripts);
  };
  return bounder.replace(
      op, bounder.generate(to, getElementTypeOrSelf(source), element));
}

static LogicalResult bound(Bounder &bounder, tensor::CollapseShapeOp op) {
  Shape source = bounder.shapeOf(op->getOperand(0)), shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(
        productOf(ArrayRef(source).slice(group.front(), group.size())));
  if (failed(bounder.requireShape(op, shape)))
    return failure();
  return reshape(bounder, op, shape);
}

static LogicalResult bound(Bounder &bounder, tensor::ExpandShapeOp op) {
  return reshape(bounder, op,
                 checkedShape(bounder, op, op.getMixedOutputShape()));
}

static LogicalResult bound(Bounder &bounder, tensor::ReshapeOp op) {
  Value given = op->getOperand(1);
  SmallVector<OpFoldResult> sizes;
  DenseIntElementsAttr constant;
  if (op.getType().hasStaticShape())
    sizes = getAsIndexOpFoldResult(op.getContext(), op.getType().getShape());
  else if (auto list = given.getDefiningOp<tensor::FromElementsOp>())
    llvm::append_range(sizes, list.getElements());
  else if (matchPattern(given, m_Constant(&constant)))
    for (const APInt &size : constant)
      sizes.push_back(bounder.builder.getIndexAttr(size.getSExtValue()));
  else
    return refuse(op) << "its shape is neither a constant nor a "
                         "'tensor.from_elements'";
  return reshape(bounder, op, checkedShape(bounder, op, sizes));
}

/// The sizes of a slice of `whole`, which must lie within its live part. An
/// offset or a stride that data decides is not checked.
static FailureOr<Shape> sliceShape(Bounder &bounder,
                                   OffsetSizeAndStrideOpInterface op,
                                   ArrayRef<Size> whole) {
  FailureOr<Shape> shape = checkedShape(bounder, op, op.getMixedSizes());
  if (failed(shape))
    return failure();
  for (auto [offset, stride, size, end] : llvm::zip_equal(
           op.getMixedOffsets(), op.getMixedStrides(), *shape, whole)) {
    std::optional<Size> first = bounder.numberOf(offset);
    std::optional<Size> step = bounder.numberOf(stride);
    if (!first || !step)
      continue;
    std::string what = "its slice of " + bounder.sizes.print(size) + " from " +
                       bounder.sizes.print(*first) + " to lie within " +
                       bounder.sizes.print(end);
    Size any = bounder.sizes.atLeast(size, 1);
    for (const Size &place : {*first, *first + (size - 1) * *step})
      for (const Size &room : {place, end - 1 - place})
        if (bounder.sizes.span(room).low < 0 &&
            failed(bounder.requireAtLeast(op, any * room, 0, what)))
          return failure();
  }
  return shape;
}

static LogicalResult bound(Bounder &bounder, tensor::ExtractSliceOp op) {
  ImplicitLocOpBuilder &b = bounder.builder;
  Value source = op->getOperand(0);
  Shape whole = bounder.shapeOf(source), kept;
  FailureOr<Shape> shape = sliceShape(bounder, op, whole);
  if (failed(shape))
    return failure();
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, size] : llvm::enumerate(*shape))
    if (!dropped.test(dim))
      kept.push_back(size);
  auto element = [&](const Values &position) {
    Values subscripts;
    const Value *index = position.begin();
    for (auto [dim, offset, stride] :
         llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
      Value subscript = valueOf(bounder, offset);
      if (!dropped.test(dim))
        subscript = arith::AddIOp::create(
            b, arith::MulIOp::create(b, *index++, valueOf(bounder, stride)),
            subscript);
      bool isFixed = getConstantIntValue(offset) && getConstantIntValue(stride);
      subscripts.push_back(isFixed ? subscript
                                   : bounder.clamp(subscript, whole[dim]));
    }
    return bounder.extract(source, subscripts);
  };
  return bounder.replace(
      op, bounder.generate(kept, getElementTypeOrSelf(source), element));
}

namespace {

/// Where one axis of an inserted tensor goes.
struct Placement {
  OpFoldResult offset;
  int64_t stride = 1;
  /// The inserted tensor lacks the axis.
  bool isDropped = false;
};

} // namespace

/// `background` with the live part of `part` in it.
static Value insert(Bounder &bounder, Value part, Value background,
                    ArrayRef<Placement> places) {
  using namespace arith;
  ImplicitLocOpBuilder &b = bounder.builder;
  Shape shape = bounder.shapeOf(background), partShape = bounder.shapeOf(part);
  auto element = [&](const Values &position) -> Value {
    Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
    auto require = [&](CmpIPredicate predicate, Value left, const Size &right) {
      Value test = CmpIOp::create(b, predicate, left, bounder.indexOf(right));
      isInside = AndIOp::create(b, isInside, test);
    };
    Values subscripts;
    for (auto [place, index, end] : llvm::zip_equal(places, position, shape)) {
      Size size = place.isDropped ? 1 : partShape[subscripts.size()];
      Value subscript = index;
      if (!isZeroInteger(place.offset)) {
        subscript = SubIOp::create(b, index, valueOf(bounder, place.offset));
        require(CmpIPredicate::sge, subscript, 0);
      }
      if (place.stride != 1) {
        Value stride = bounder.indexOf(place.stride);
        require(CmpIPredicate::eq, RemSIOp::create(b, subscript, stride), 0);
        subscript = DivSIOp::create(b, subscript, stride);
      }
      if (subscript != index || size != end)
        require(CmpIPredicate::slt, subscript, size);
      if (!place.isDropped)
        subscripts.push_back(getConstantIntValue(place.offset)
                                 ? subscript
                                 : bounder.clamp(subscript, size));
    }
    Value own = bounder.extract(part, subscripts);
    return arith::SelectOp::create(b, isInside, own,
                                   bounder.extract(background, position));
  };
  return bounder.generate(shape, getElementTypeOrSelf(part), element);
}

static LogicalResult bound(Bounder &bounder, tensor::InsertSliceOp op) {
  Value background = op->getOperand(1);
  FailureOr<Shape> shape = sliceShape(bounder, op, bounder.shapeOf(background));
  if (failed(shape))
    return failure();
  // Any axes of size 1 can stand for those that the part lacks.
  Shape own = bounder.shapeOf(op->getOperand(0)), kept;
  size_t toDrop = shape->size() - own.size();
  SmallVector<Placement> places;
  for (auto [offset, stride, size] :
       llvm::zip_equal(op.getMixedOffsets(), op.getMixedStrides(), *shape)) {
    int64_t step = getConstantIntValue(stride).value_or(0);
    if (step < 1)
      return refuse(op) << "its strides are not positive constants";
    bool isDropped = toDrop > 0 && size == 1 &&
                     (kept.size() == own.size() || own[kept.size()] != 1);
    places.push_back({offset, step, isDropped});
    toDrop -= isDropped;
    if (!isDropped)
      kept.push_back(size);
  }
  FailureOr<Value> part = bounder.conform(op, op->getOperand(0), kept);
  if (failed(part))
    return failure();
  return bounder.replace(op, insert(bounder, *part, background, places));
}

static LogicalResult bound(Bounder &bounder, tensor::PadOp op) {
  Value source = op->getOperand(0);
  FailureOr<Shape> low = bounder.numbersOf(op, op.getMixedLowPad());
  if (failed(low))
    return failure();
  FailureOr<Shape> high = bounder.numbersOf(op, op.getMixedHighPad());
  if (failed(high))
    return failure();
  Shape shape = bounder.shapeOf(source);
  SmallVector<Placement> places;
  for (auto [size, before, after, offset] :
       llvm::zip_equal(shape, *low, *high, op.getMixedLowPad())) {
    size = before + size + after;
    places.push_back({offset});
  }
  if (failed(bounder.requireShape(op, shape)))
    return failure();
  auto background =
      tensor::GenerateOp::create(bounder.builder, op.getType(), ValueRange());
  background.getBody().takeBody(op.getRegion());
  bounder.setShape(background.getResult(), shape);
  Value padded = insert(bounder, source, background.getResult(), places);
  return success(succeeded(bounder.visitRegions(background)) &&
                 succeeded(bounder.replace(op, padded)));
}

static LogicalResult bound(Bounder &bounder, tensor::ConcatOp op) {
  unsigned dim = op.getDim();
  Shape shape = bounder.shapeOf(op->getOperand(0)), starts;
  Size total;
  for (OpOperand &part : op->getOpOperands()) {
    shape[dim] = bounder.shapeOf(part.get())[dim];
    if (failed(bounder.conform(part, shape)))
      return failure();
    starts.push_back(std::exchange(total, total + shape[dim]));
  }
  shape[dim] = total;
  if (failed(bounder.requireShape(op, shape)))
    return failure();
  if (llvm::all_of(starts, [](auto &start) { return start.asConstant(); })) {
    Operation *copy = bounder.builder.clone(*op);
    bounder.setShape(copy->getResult(0), shape);
    return bounder.replace(op, copy->getResults());
  }
  Value result =
      tensor::EmptyOp::create(bounder.builder, op.getType(), ValueRange());
  bounder.setShape(result, shape);
  SmallVector<Placement> places(shape.size(),
                                {bounder.builder.getIndexAttr(0)});
  for (auto [part, start] : llvm::zip_equal(op->getOperands(), starts)) {
    places[dim].offset = bounder.indexOf(start);
    result = insert(bounder, part, result, places);
  }
  return bounder.replace(op, result);
}

std::optional<LogicalResult> boundTensorOp(Bounder &bounder, Operation *op) {
  using namespace tensor;
  auto varies = [&](Value value) {
    return isDynamic(value.getType()) ||
           llvm::any_of(bounder.shapeOf(value),
                        [](const Size &size) { return !size.asConstant(); });
  };
  // The importer takes an op on static tensors as it is. A slice of one may
  // still have an offset that each call must check.
  if (!isa<DimOp, RankOp>(op) && llvm::none_of(op->getOperands(), varies) &&
      llvm::none_of(op->getResults(), varies)) {
    auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
    if (isa<ExtractSliceOp, InsertSliceOp>(op) &&
        failed(sliceShape(
            bounder, slice,
            bounder.shapeOf(op->getOperand(isa<InsertSliceOp>(op) ? 1 : 0)))))
      return failure();
    return std::nullopt;
  }
  return TypeSwitch<Operation *, std::optional<LogicalResult>>(op)
      .Case<tensor::BitcastOp, tensor::CastOp, CollapseShapeOp, ConcatOp, DimOp,
            EmptyOp, ExpandShapeOp, ExtractOp, ExtractSliceOp, GenerateOp,
            InsertOp, InsertSliceOp, PadOp, RankOp, ReshapeOp, SplatOp>(
          [&](auto typed) { return bound(bounder, typed); })
      .Default(std::nullopt);
}

} // namespace mlir::luminal::bounding
