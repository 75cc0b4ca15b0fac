// Each op is a function from positions to elements. A value is stored when that
// is cheap, and otherwise evaluated wherever it is read, so that broadcasts and
// their products take no memory.

#include "Luminal/Dialect/Reference.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Scalar.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::Tensor;

namespace {

using Shape = ArrayRef<int64_t>;
using Integers = std::vector<int64_t>;
using Elements = std::vector<Scalar>;

/// Some positions in a tensor: for each dimension, the coordinate of each.
struct Positions {
  size_t count = 0;
  std::vector<Integers> coordinates;
};

/// The meaning of a tensor. It keeps alive what it reads.
struct Array {
  std::function<Elements(const Positions &)> at;
  /// How many ops run to read one element.
  int64_t cost = 1;
  /// The size of the largest stored tensor that it reads.
  int64_t footprint = 0;
};
using ArrayPtr = std::shared_ptr<const Array>;
using Operands = SmallVector<ArrayPtr, 3>;

} // namespace

/// Positions evaluated at once, to spread the cost of interpreting.
static constexpr int64_t kBatch = 512;
/// A computed tensor of up to this many elements is always stored.
static constexpr int64_t kSmallTensor = 1 << 20;
/// A tensor that costs more is stored. This also bounds the recursion.
static constexpr int64_t kMaxCost = 64;

static ShapedType typeOf(Value value) {
  return cast<ShapedType>(value.getType());
}

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

static void stepRowMajor(Integers &position, Shape shape) {
  for (size_t dim = shape.size(); dim--;) {
    if (++position[dim] < shape[dim])
      return;
    position[dim] = 0;
  }
}

/// Visits all positions of `shape` in row-major order, with the first's offset.
static void forEachBatch(Shape shape,
                         function_ref<void(int64_t, const Positions &)> visit) {
  int64_t total = ShapedType::getNumElements(shape);
  Integers next(shape.size());
  Positions batch{0, std::vector<Integers>(shape.size(), Integers(kBatch))};
  for (int64_t start = 0; start < total; start += kBatch) {
    batch.count = std::min(kBatch, total - start);
    for (Integers &column : batch.coordinates)
      column.resize(batch.count);
    for (size_t i = 0; i < batch.count; ++i) {
      for (size_t dim = 0; dim < shape.size(); ++dim)
        batch.coordinates[dim][i] = next[dim];
      stepRowMajor(next, shape);
    }
    visit(start, batch);
  }
}

static Integers rowMajorOffsets(const Positions &positions, Shape shape) {
  Integers offsets(positions.count);
  for (auto [column, extent] : llvm::zip_equal(positions.coordinates, shape))
    for (size_t i = 0; i < offsets.size(); ++i)
      offsets[i] = offsets[i] * extent + column[i];
  return offsets;
}

static Integers evaluate(AffineExpr expr, const Positions &positions) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return Integers(positions.count, constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return positions.coordinates[dim.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto apply = [&](auto function) {
    Integers lhs = evaluate(binary.getLHS(), positions);
    std::ranges::transform(lhs, evaluate(binary.getRHS(), positions),
                           lhs.begin(), function);
    return lhs;
  };
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return apply(std::plus());
  case AffineExprKind::Mul:
    return apply(std::multiplies());
  case AffineExprKind::Mod:
    return apply(llvm::mod<int64_t, int64_t>);
  case AffineExprKind::FloorDiv:
    return apply(llvm::divideFloorSigned<int64_t, int64_t>);
  default:
    return apply(llvm::divideCeilSigned<int64_t, int64_t>);
  }
}

/// The positions that the index operands of a gather or a scatter hold.
static Positions readPositions(Operation *op, const Operands &operands,
                               const Positions &positions) {
  Positions read{positions.count, {}};
  for (unsigned i = 1; i < operands.size(); ++i) {
    ScalarType type(elementType(op->getOperand(i)));
    Integers &column = read.coordinates.emplace_back();
    for (Scalar index : operands[i]->at(positions))
      column.push_back(type.toIndex(index));
  }
  return read;
}

/// Moves positions into `shape`, and tells which lay outside it.
static std::vector<bool> clampInto(Shape shape, Positions &positions) {
  std::vector<bool> outside(positions.count);
  for (auto [column, extent] : llvm::zip_equal(positions.coordinates, shape))
    for (size_t i = 0; i < column.size(); ++i)
      if (column[i] < 0 || column[i] >= extent) {
        outside[i] = true;
        column[i] = column[i] < 0 ? 0 : extent - 1;
      }
  return outside;
}

//===----------------------------------------------------------------------===//
// Stored tensors
//===----------------------------------------------------------------------===//

static Array splat(Scalar value) {
  return {[=](const Positions &positions) {
    return Elements(positions.count, value);
  }};
}

/// The tensor whose element at a row-major offset is `load` of it.
static Array stored(ShapedType type, const auto &load) {
  auto at = [=](const Positions &positions) {
    Integers offsets = rowMajorOffsets(positions, type.getShape());
    Elements elements(offsets.size());
    for (size_t i = 0; i < offsets.size(); ++i)
      elements[i] = load(offsets[i]);
    return elements;
  };
  return {at, 1, type.getNumElements()};
}

/// Memory that outlives the run, in the layout of a runtime tensor.
static Array borrowed(ShapedType type, const void *data) {
  return stored(type, [data, element = ScalarType(type.getElementType())](
                          int64_t i) { return element.load(data, i); });
}

static FailureOr<Tensor> allocate(Location loc, runtime::TensorType type) {
  runtime::Result<Tensor> tensor = Tensor::allocate(std::move(type));
  if (!tensor)
    return emitError(loc, tensor.error().message);
  return *tensor;
}

/// The result of `op`, which starts as `initial` and is then written by `fill`.
static FailureOr<Array> compute(Operation *op, Scalar initial,
                                function_ref<void(Scalar *)> fill) {
  ShapedType type = typeOf(op->getResult(0));
  FailureOr<Tensor> memory = allocate(
      op->getLoc(), {runtime::ElementType::I64, type.getShape().vec()});
  if (failed(memory))
    return failure();
  std::span<Scalar> elements = memory->as<Scalar>();
  std::ranges::fill(elements, initial);
  fill(elements.data());
  return stored(type,
                [owner = *memory, elements](int64_t i) { return elements[i]; });
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static FailureOr<Array> constant(ConstantOp op) {
  ShapedType type = typeOf(op);
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue())) {
    const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
    if (!blob)
      return op.emitOpError("has no data for its resource");
    return borrowed(type, blob->getData().data());
  }
  auto dense = cast<DenseElementsAttr>(op.getValue());
  if (dense.isSplat())
    return splat(Scalar::of(cast<TypedAttr>(dense.getSplatValue<Attribute>())));
  if (!type.getElementType().isInteger(1))
    return borrowed(type, dense.getRawData().data());
  return stored(type, [bits = dense.value_begin<bool>()](int64_t i) {
    return Scalar::ofInteger(*(bits + i));
  });
}

static Array iota(IotaOp op) {
  return {[expr = op.getMap().getResult(0),
           type = ScalarType(elementType(op))](const Positions &positions) {
    Elements elements;
    for (int64_t value : evaluate(expr, positions))
      elements.push_back(type.wrap(value));
    return elements;
  }};
}

static Array pointwise(Operation *op, const Operands &operands) {
  return {
      [operands, function = ScalarFunction(op)](const Positions &positions) {
        SmallVector<Elements, 3> columns;
        for (const ArrayPtr &operand : operands)
          columns.push_back(operand->at(positions));
        Elements elements(positions.count);
        SmallVector<Scalar, 3> row(columns.size());
        for (size_t i = 0; i < elements.size(); ++i) {
          for (size_t k = 0; k < row.size(); ++k)
            row[k] = columns[k][i];
          elements[i] = function(row);
        }
        return elements;
      }};
}

static void markInvalid(IntegerSet valid, const Positions &positions,
                        std::vector<bool> &invalid) {
  for (auto [expr, isEquality] :
       llvm::zip(valid.getConstraints(), valid.getEqFlags()))
    for (auto [i, value] : llvm::enumerate(evaluate(expr, positions)))
      if (isEquality ? value != 0 : value < 0)
        invalid[i] = true;
}

static Array view(ViewOp op, const ArrayPtr &input) {
  Scalar fill = op.getFillAttr() ? Scalar::of(op.getFillAttr()) : Scalar();
  if (typeOf(op.getInput()).getNumElements() == 0)
    return splat(fill);
  return {
      [=, map = op.getMap(), valid = op.getValidAttr(),
       shape = typeOf(op.getInput()).getShape()](const Positions &positions) {
        Positions source{positions.count, {}};
        for (AffineExpr expr : map.getResults())
          source.coordinates.push_back(evaluate(expr, positions));
        std::vector<bool> filled = clampInto(shape, source);
        if (valid)
          markInvalid(valid.getValue(), positions, filled);
        Elements elements = input->at(source);
        for (size_t i = 0; i < elements.size(); ++i)
          if (filled[i])
            elements[i] = fill;
        return elements;
      }};
}

static Array gather(Operation *op, const Operands &operands) {
  return {[=](const Positions &positions) {
    Positions source = readPositions(op, operands, positions);
    clampInto(typeOf(op->getOperand(0)).getShape(), source);
    return operands.front()->at(source);
  }};
}

static FailureOr<Array> scatter(ScatterOp op, const Operands &operands) {
  ScalarType type(elementType(op));
  Shape shape = op.getType().getShape();
  return compute(op, Scalar(), [&](Scalar *result) {
    forEachBatch(typeOf(op.getInput()).getShape(),
                 [&](int64_t, const Positions &positions) {
                   Positions target = readPositions(op, operands, positions);
                   std::vector<bool> dropped = clampInto(shape, target);
                   Elements elements = operands.front()->at(positions);
                   for (auto [i, offset] :
                        llvm::enumerate(rowMajorOffsets(target, shape)))
                     if (!dropped[i])
                       result[offset] = type.add(result[offset], elements[i]);
                 });
  });
}

static FailureOr<Array> reduce(Operation *op, const Array &input) {
  ReduceOp reduction(op);
  bool isSum = reduction.isSum();
  ScalarType type(elementType(op->getResult(0)));
  Shape shape = typeOf(op->getResult(0)).getShape();
  return compute(op, isSum ? Scalar() : type.lowest(), [&](Scalar *result) {
    forEachBatch(
        typeOf(reduction.getInput()).getShape(),
        [&](int64_t, const Positions &positions) {
          Positions kept{positions.count, {}};
          for (auto [dim, column] : llvm::enumerate(positions.coordinates))
            if (!llvm::is_contained(reduction.getDims().asArrayRef(), dim))
              kept.coordinates.push_back(column);
          Elements elements = input.at(positions);
          Integers offsets = rowMajorOffsets(kept, shape);
          for (size_t i = 0; i < offsets.size(); ++i) {
            Scalar &total = result[offsets[i]];
            total = isSum ? type.add(total, elements[i])
                          : type.max(total, elements[i]);
          }
        });
  });
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

static bool shouldStore(Operation *op, const Array &array) {
  Value result = op->getResult(0);
  if (result.hasOneUse() && ReduceOp(*result.user_begin()))
    return false;
  if (array.cost > kMaxCost)
    return true;
  return !isa<ViewOp>(op) && typeOf(result).getNumElements() <=
                                 std::max(kSmallTensor, array.footprint);
}

/// `array`, which reads `operands` on demand, or a stored copy of it.
static FailureOr<Array> storeIfCheap(Operation *op, const Operands &operands,
                                     Array array) {
  for (const ArrayPtr &operand : operands) {
    array.cost += operand->cost;
    array.footprint = std::max(array.footprint, operand->footprint);
  }
  if (!shouldStore(op, array))
    return array;
  return compute(op, Scalar(), [&](Scalar *result) {
    forEachBatch(typeOf(op->getResult(0)).getShape(),
                 [&](int64_t start, const Positions &positions) {
                   llvm::copy(array.at(positions), result + start);
                 });
  });
}

static FailureOr<Array> interpret(Operation *op, const Operands &operands) {
  if (op->hasTrait<Pointwise>())
    return storeIfCheap(op, operands, pointwise(op, operands));
  if (op->hasTrait<Reduction>())
    return reduce(op, *operands.front());
  return llvm::TypeSwitch<Operation *, FailureOr<Array>>(op)
      .Case(constant)
      .Case(iota)
      .Case([&](ContiguousOp) { return *operands.front(); })
      .Case([&](ViewOp cast) {
        return storeIfCheap(op, operands, view(cast, operands.front()));
      })
      .Case([&](GatherOp) {
        return storeIfCheap(op, operands, gather(op, operands));
      })
      .Case([&](ScatterOp cast) { return scatter(cast, operands); });
}

static bool isInterpretable(Operation &op) {
  if (isa<func::ReturnOp>(op))
    return true;
  bool known =
      op.hasTrait<Pointwise>() || op.hasTrait<Reduction>() ||
      isa<ConstantOp, IotaOp, ContiguousOp, ViewOp, GatherOp, ScatterOp>(op);
  return known && isa<RankedTensorType>(op.getResult(0).getType());
}

static LogicalResult checkCall(func::FuncOp function,
                               ArrayRef<Tensor> arguments) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("the reference needs a body of one block");
  for (Operation &op : function.front())
    if (!isInterpretable(op))
      return op.emitOpError("is not a luminal op on tensors, so the reference "
                            "cannot run it");
  if (arguments.size() != function.getNumArguments())
    return function.emitError("expected ")
           << function.getNumArguments() << " arguments, not "
           << arguments.size();
  for (auto [argument, tensor] : llvm::zip(function.getArguments(), arguments))
    if (tryRuntimeType(argument.getType()) != tensor.type())
      return function.emitError("argument ")
             << argument.getArgNumber() << " is " << tensor.type().toString()
             << " and should be " << argument.getType();
  return success();
}

static FailureOr<Tensor> roundResult(Value value, const Array &array) {
  FailureOr<Tensor> tensor =
      allocate(value.getLoc(), toRuntimeType(value.getType()));
  if (failed(tensor))
    return failure();
  ScalarType type(elementType(value));
  forEachBatch(tensor->shape(),
               [&](int64_t offset, const Positions &positions) {
                 for (Scalar element : array.at(positions))
                   type.store(tensor->data(), offset++, element);
               });
  return tensor;
}

FailureOr<std::vector<Tensor>>
mlir::luminal::runReference(func::FuncOp function, ArrayRef<Tensor> arguments) {
  if (failed(checkCall(function, arguments)))
    return failure();
  struct Live {
    ArrayPtr array;
    unsigned usesLeft = 0;
  };
  DenseMap<Value, Live> live;
  auto define = [&](Value value, Array array) {
    live[value] = {std::make_shared<Array>(std::move(array)),
                   value.getNumUses()};
  };
  auto use = [&](Value value) {
    Live &entry = live[value];
    return --entry.usesLeft ? entry.array : std::exchange(entry.array, nullptr);
  };
  for (auto [argument, tensor] : llvm::zip(function.getArguments(), arguments))
    define(argument, borrowed(typeOf(argument), tensor.data()));
  for (Operation &op : function.front().without_terminator()) {
    Operands operands = llvm::map_to_vector<3>(op.getOperands(), use);
    if (op.use_empty())
      continue;
    FailureOr<Array> result = interpret(&op, operands);
    if (failed(result))
      return failure();
    define(op.getResult(0), std::move(*result));
  }
  std::vector<Tensor> results;
  for (Value value : function.front().getTerminator()->getOperands()) {
    FailureOr<Tensor> tensor = roundResult(value, *use(value));
    if (failed(tensor))
      return failure();
    results.push_back(*tensor);
  }
  return results;
}
