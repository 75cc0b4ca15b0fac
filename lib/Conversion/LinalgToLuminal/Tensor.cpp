// The `tensor` dialect.

#include "Importer.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

using Shape = SmallVector<int64_t>;

static LogicalResult checkShape(Operation *op, ArrayRef<int64_t> shape) {
  if (isSupportedShape(shape))
    return success();
  return refuse(op) << "it has a negative size, or more than 2^40 elements";
}

static FailureOr<Shape> shapeOf(Importer &importer, Operation *op,
                                ArrayRef<OpFoldResult> sizes) {
  FailureOr<Shape> shape = importer.constants(op, sizes, "size");
  if (succeeded(shape) && failed(checkShape(op, *shape)))
    return failure();
  return shape;
}

/// The shape of the result of `op`, with `dynamic` for its unknown sizes.
static FailureOr<Shape> resultShape(Importer &importer, Operation *op,
                                    ValueRange dynamic) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  return shapeOf(importer, op,
                 getMixedValues(type.getShape(), dynamic, op->getContext()));
}

static Results reshaped(Importer &importer, Operation *op,
                        const FailureOr<Shape> &shape) {
  if (failed(shape))
    return failure();
  Array source = importer.get(op->getOperand(0));
  if (llvm::product_of(*shape) != source.type.getNumElements())
    return refuse(op) << "it changes the number of elements";
  return Arrays{importer.builder.reshape(source, *shape)};
}

/// The value of `body` at each position of `shape`.
static Results generate(Importer &importer, Region &body,
                        ArrayRef<int64_t> shape) {
  Arrays indices;
  for (unsigned dim = 0; dim < shape.size(); ++dim)
    indices.push_back(importer.builder.position(shape, dim));
  llvm::SaveAndRestore nest(importer.loops, std::optional(indices));
  Results value = importer.run(body, indices);
  if (failed(value))
    return failure();
  return Arrays{importer.builder.broadcast(value->front(), shape)};
}

static Results convert(Importer &importer, tensor::EmptyOp op) {
  FailureOr<Shape> shape = resultShape(importer, op, op.getDynamicSizes());
  if (failed(shape))
    return failure();
  return Arrays{Array::zeros(*shape, convertElementType(op.getType()))};
}

static Results convert(Importer &importer, tensor::SplatOp op) {
  FailureOr<Shape> shape = resultShape(importer, op, op.getDynamicSizes());
  if (failed(shape))
    return failure();
  return Arrays{
      importer.builder.broadcast(importer.get(op.getInput()), *shape)};
}

static Results convert(Importer &importer, tensor::GenerateOp op) {
  FailureOr<Shape> shape = resultShape(importer, op, op.getDynamicExtents());
  return failed(shape) ? Results() : generate(importer, op.getBody(), *shape);
}

static Results convert(Importer &importer, tensor::FromElementsOp op) {
  ArrayBuilder &b = importer.builder;
  ArrayRef<int64_t> shape = op.getType().getShape();
  if (shape.empty())
    return importer.getAll(op.getElements());
  Type element = convertElementType(op.getType());
  Arrays parts;
  SmallVector<Attribute> known;
  for (const Array &scalar : importer.getAll(op.getElements())) {
    parts.push_back(b.broadcast(scalar, 1));
    known.push_back(scalar.constant);
  }
  if (!llvm::is_contained(known, Attribute()))
    return Arrays{b.elements(
        DenseElementsAttr::get(RankedTensorType::get(shape, element), known))};
  return Arrays{b.reshape(b.concatenate(parts, 0), shape)};
}

static Results convert(Importer &importer, tensor::CastOp op) {
  return importer.getAll(op->getOperands());
}

static Results convert(Importer &importer, tensor::BitcastOp op) {
  return Arrays{importer.builder.bitcast(importer.get(op->getOperand(0)),
                                         convertElementType(op.getType()))};
}

static Results convert(Importer &importer, tensor::DimOp op) {
  Array source = importer.get(op->getOperand(0));
  int64_t dim = importer.get(op->getOperand(1)).asInteger().value_or(-1);
  if (dim < 0 || dim >= source.rank())
    return refuse(op) << "its dimension is dynamic or out of range";
  return Arrays{importer.builder.iota({}, source.shape()[dim])};
}

static Results convert(Importer &importer, tensor::RankOp op) {
  return Arrays{
      importer.builder.iota({}, importer.get(op->getOperand(0)).rank())};
}

static Results convert(Importer &importer, tensor::CollapseShapeOp op) {
  Array source = importer.get(op->getOperand(0));
  Shape shape;
  for (const ReassociationIndices &group : op.getReassociationIndices())
    shape.push_back(
        llvm::product_of(source.shape().slice(group.front(), group.size())));
  return reshaped(importer, op, shape);
}

static Results convert(Importer &importer, tensor::ExpandShapeOp op) {
  return reshaped(importer, op,
                  shapeOf(importer, op, op.getMixedOutputShape()));
}

static Results convert(Importer &importer, tensor::ReshapeOp op) {
  ArrayBuilder &b = importer.builder;
  if (op.getType().hasStaticShape())
    return reshaped(importer, op, Shape(op.getType().getShape()));
  Array sizes = importer.get(op->getOperand(1));
  if (!op.getType().hasRank() || sizes.shape()[0] != op.getType().getRank())
    return refuse(op) << "it has a dynamic rank";
  SmallVector<OpFoldResult> known;
  for (int64_t dim = 0; dim < sizes.shape()[0]; ++dim) {
    Array size = b.read(sizes, {}, Index(dim));
    if (!size.constant)
      return refuse(op) << "it has a dynamic size";
    known.emplace_back(size.constant);
  }
  return reshaped(importer, op, shapeOf(importer, op, known));
}

static Results convert(Importer &importer, tensor::ExtractOp op) {
  return Arrays{importer.builder.gather(importer.get(op->getOperand(0)),
                                        importer.getAll(op.getIndices()))};
}

static Results convert(Importer &importer, tensor::InsertOp op) {
  ArrayBuilder &b = importer.builder;
  Array dest = importer.get(op->getOperand(1));
  Shape ones(dest.rank(), 1);
  return Arrays{b.insert(b.broadcast(importer.get(op.getScalar()), ones), dest,
                         importer.getAll(op.getIndices()), ones)};
}

static Results convert(Importer &importer, tensor::ExtractSliceOp op) {
  ArrayBuilder &b = importer.builder;
  FailureOr<Shape> sizes = shapeOf(importer, op, op.getMixedSizes());
  if (failed(sizes))
    return failure();
  Arrays subscripts;
  Shape kept;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    subscripts.push_back(
        b.add(b.mul(b.position(*sizes, dim), importer.getIndex(stride)),
              importer.getIndex(offset)));
    if (!dropped.test(dim))
      kept.push_back((*sizes)[dim]);
  }
  return Arrays{
      b.reshape(b.gather(importer.get(op->getOperand(0)), subscripts), kept)};
}

static Results convert(Importer &importer, tensor::InsertSliceOp op) {
  FailureOr<Shape> sizes = shapeOf(importer, op, op.getMixedSizes());
  Results source = reshaped(importer, op, sizes);
  if (failed(source))
    return failure();
  FailureOr<Shape> strides =
      importer.constants(op, op.getMixedStrides(), "stride");
  if (failed(strides))
    return failure();
  ArrayBuilder &b = importer.builder;
  Arrays offsets;
  SmallVector<Index> order = positions(*sizes);
  for (auto [dim, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), *strides)) {
    int64_t last = (*sizes)[dim] - 1;
    if (stride == 0 && last > 0)
      return refuse(op) << "it has a stride of 0";
    offsets.push_back(importer.getIndex(offset));
    if (stride < 0) {
      offsets.back() =
          b.add(offsets.back(), b.mul(b.iota({}, last), b.iota({}, stride)));
      order[dim] = order[dim] * -1 + last;
    }
    stride = std::max<int64_t>(std::abs(stride), 1);
  }
  return Arrays{b.insert(b.read(source->front(), *sizes, order),
                         importer.get(op->getOperand(1)), offsets, *strides)};
}

static Results convert(Importer &importer, tensor::PadOp op) {
  Array source = importer.get(op->getOperand(0));
  FailureOr<Shape> low = importer.constants(op, op.getMixedLowPad(), "size");
  if (failed(low))
    return failure();
  FailureOr<Shape> high = importer.constants(op, op.getMixedHighPad(), "size");
  if (failed(high))
    return failure();
  Shape shape;
  Arrays offsets;
  for (auto [before, extent, after] :
       llvm::zip_equal(*low, source.shape(), *high)) {
    shape.push_back(before + extent + after);
    offsets.push_back(importer.builder.iota({}, before));
  }
  if (failed(checkShape(op, shape)))
    return failure();
  Results background = generate(importer, op.getRegion(), shape);
  if (failed(background))
    return failure();
  return Arrays{importer.builder.insert(source, background->front(), offsets,
                                        Shape(shape.size(), 1))};
}

static Results convert(Importer &importer, tensor::ConcatOp op) {
  Arrays parts = importer.getAll(op.getInputs());
  unsigned dim = op.getDim();
  Shape shape(parts.front().shape());
  for (const Array &part : llvm::drop_begin(parts)) {
    int64_t total = shape[dim] + part.shape()[dim];
    shape[dim] = part.shape()[dim];
    if (part.shape() != ArrayRef(shape))
      return refuse(op) << "its operands' shapes differ";
    shape[dim] = total;
    if (failed(checkShape(op, shape)))
      return failure();
  }
  return Arrays{importer.builder.concatenate(parts, dim)};
}

bool importing::isTensorOp(Operation *op) {
  return isa_and_present<tensor::TensorDialect>(op->getDialect());
}

Results importing::importTensor(Importer &importer, Operation *op) {
  using namespace tensor;
  if (!isa<ExtractOp, FromElementsOp>(op))
    for (Value operand : op->getOperands())
      if (isScalar(operand.getType()) && importer.get(operand).rank() > 0)
        return refuse(op) << "it makes a tensor at each point of a loop nest";
  return TypeSwitch<Operation *, Results>(op)
      .Case<BitcastOp, tensor::CastOp, CollapseShapeOp, ConcatOp, DimOp,
            EmptyOp, ExpandShapeOp, ExtractOp, ExtractSliceOp, FromElementsOp,
            GenerateOp, InsertOp, InsertSliceOp, PadOp, RankOp, ReshapeOp,
            SplatOp>([&](auto typed) { return convert(importer, typed); })
      .Default([](Operation *op) -> Results { return refuseUnknown(op); });
}
