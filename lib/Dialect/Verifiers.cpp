// The numbered constraints of the arithmetic and structural ops.

#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"

#include "IndexBounds.h"
#include "Verifiers.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::luminal;

static constexpr int64_t kMaxRank = 16;
static constexpr double kMaxElements = 0x1p40;

static LogicalResult verifyTensorLimits(Operation *op, RankedTensorType type) {
  if (type.getRank() > kMaxRank)
    return op->emitOpError("has a tensor of rank ")
           << type.getRank() << ", above the rank limit of " << kMaxRank;
  // An empty tensor counts too, as its strides must not overflow.
  double elements = 1;
  for (int64_t extent : type.getShape())
    elements *= static_cast<double>(std::max<int64_t>(extent, 1));
  if (elements > kMaxElements)
    return op->emitOpError("has a ")
           << type << ", above the size limit of 2^40 elements";
  if (type.getEncoding())
    return op->emitOpError("cannot take a tensor with an encoding");
  return success();
}

static bool isElement(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return type.isSignlessInteger(1) ||
           (!integer.isSigned() &&
            llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return type.isF16() || type.isBF16() || type.isF32() || type.isF64();
}

static LogicalResult verifyType(Operation *op, Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return verifyTensorLimits(op, tensor);
  Type element = cast<TermType>(type).getElementType();
  if (!isElement(element))
    return op->emitOpError("cannot take terms of ") << element;
  return success();
}

LogicalResult luminal::verifyTypes(Operation *op) {
  for (Type type : op->getOperandTypes())
    if (failed(verifyType(op, type)))
      return failure();
  return verifyType(op, op->getResult(0).getType());
}

LogicalResult luminal::verifyResultType(Operation *op, Type expected) {
  Type type = op->getResult(0).getType();
  if (type != expected)
    return op->emitOpError("must give ") << expected << ", not " << type;
  return success();
}

//===----------------------------------------------------------------------===//
// Pointwise ops
//===----------------------------------------------------------------------===//

namespace {
/// The element types that an op takes.
enum class Elements : uint8_t { Any, Floats, Integers, Numbers, Bits };

struct Signature {
  unsigned operands;
  Elements elements;
};
} // namespace

static bool isInteger(Type type) {
  return type.isInteger() && !type.isInteger(1);
}

/// Whether `elements` has `type`, and their name.
static std::pair<bool, StringRef> admits(Elements elements, Type type) {
  switch (elements) {
  case Elements::Any:
    return {true, "anything"};
  case Elements::Floats:
    return {isa<FloatType>(type), "floats"};
  case Elements::Integers:
    return {isInteger(type), "integers"};
  case Elements::Numbers:
    return {!type.isInteger(1), "floats or integers"};
  case Elements::Bits:
    return {type.isInteger(), "integers or i1"};
  }
  llvm_unreachable("every class is handled");
}

/// `values` have one element type, which is among `elements`.
static LogicalResult verifyElements(Operation *op, ValueRange values,
                                    Elements elements) {
  Type first = elementType(values.front());
  for (Value value : values)
    if (elementType(value) != first)
      return op->emitOpError("mixes the element types ")
             << first << " and " << elementType(value);
  if (auto [admitted, name] = admits(elements, first); !admitted)
    return op->emitOpError("needs ") << name << ", not " << first;
  return success();
}

static LogicalResult verifyPointwise(Operation *op, Type resultElement) {
  if (failed(verifyTypes(op)))
    return failure();
  auto first = dyn_cast<ShapedType>(op->getOperand(0).getType());
  for (Type type : op->getOperandTypes()) {
    auto tensor = dyn_cast<ShapedType>(type);
    if (!tensor != !first)
      return op->emitOpError("mixes tensors and terms");
    if (tensor && tensor.getShape() != first.getShape())
      return op->emitOpError("needs operands of one shape, not ")
             << first << " and " << tensor;
  }
  return verifyResultType(op, pointwiseType(resultElement, op->getOperands()));
}

/// An op whose operands and result have one element type.
static LogicalResult verifyUniform(Operation *op, Elements elements) {
  if (failed(verifyElements(op, op->getOperands(), elements)))
    return failure();
  return verifyPointwise(op, elementType(op->getOperand(0)));
}

static LogicalResult verifyComparison(Operation *op) {
  if (failed(verifyElements(op, op->getOperands(), Elements::Any)))
    return failure();
  return verifyPointwise(op, IntegerType::get(op->getContext(), 1));
}

LogicalResult Exp2Op::verify() {
  return verifyUniform(*this, Elements::Floats);
}
LogicalResult Log2Op::verify() {
  return verifyUniform(*this, Elements::Floats);
}
LogicalResult SinOp::verify() { return verifyUniform(*this, Elements::Floats); }
LogicalResult RecipOp::verify() {
  return verifyUniform(*this, Elements::Floats);
}
LogicalResult SqrtOp::verify() {
  return verifyUniform(*this, Elements::Floats);
}
LogicalResult AddOp::verify() { return verifyUniform(*this, Elements::Any); }
LogicalResult ModOp::verify() {
  return verifyUniform(*this, Elements::Numbers);
}
LogicalResult LessThanOp::verify() { return verifyComparison(*this); }
LogicalResult CastOp::verify() {
  return verifyPointwise(*this, elementType(*this));
}

LogicalResult MulOp::verify() {
  if (elementType(getLhs()).isInteger(1) || elementType(getRhs()).isInteger(1))
    return verifyPointwise(*this, productElementType(getLhs(), getRhs()));
  return verifyUniform(*this, Elements::Any);
}

static Signature signatureOf(Function function) {
  using enum Function;
  switch (function) {
  case Select:
    return {3, Elements::Any};
  case Max:
  case Min:
  case Equal:
  case LessEqual:
    return {2, Elements::Any};
  case Neg:
  case Abs:
  case Bitcast:
    return {1, Elements::Numbers};
  case Sub:
    return {2, Elements::Numbers};
  case Quotient:
  case ShiftLeft:
  case ShiftRight:
  case Dot:
    return {2, Elements::Integers};
  case Not:
    return {1, Elements::Bits};
  case And:
  case Or:
  case Xor:
    return {2, Elements::Bits};
  case Div:
  case CopySign:
  case Pow:
  case Atan2:
    return {2, Elements::Floats};
  case Floor:
  case Ceil:
  case Trunc:
  case Round:
  case RoundEven:
  case Exp:
  case Expm1:
  case Log:
  case Log1p:
  case Rsqrt:
  case Cos:
  case Tan:
  case Tanh:
  case Erf:
  case Erfc:
    return {1, Elements::Floats};
  }
  llvm_unreachable("every function is handled");
}

LogicalResult CallOp::verify() {
  auto [count, elements] = signatureOf(getCallee());
  if (getInputs().size() != count)
    return emitOpError() << stringifyFunction(getCallee()) << " takes " << count
                         << (count == 1 ? " operand" : " operands") << ", not "
                         << getInputs().size();
  Type first = elementType(getInputs().front());
  switch (getCallee()) {
  case Function::Select:
    if (!first.isInteger(1))
      return emitOpError("needs an i1 condition, not ") << first;
    if (failed(verifyElements(*this, getInputs().drop_front(), elements)))
      return failure();
    return verifyPointwise(*this, elementType(getInputs().back()));
  case Function::Equal:
  case Function::LessEqual:
    return verifyComparison(*this);
  case Function::Dot:
    for (Value input : getInputs())
      if (!elementType(input).isInteger(32))
        return emitOpError("needs words of i32 or ui32, not ")
               << elementType(input);
    return verifyPointwise(*this, IntegerType::get(getContext(), 32));
  case Function::Bitcast:
    if (failed(verifyElements(*this, getInputs(), elements)) ||
        failed(verifyPointwise(*this, elementType(*this))))
      return failure();
    if (first.getIntOrFloatBitWidth() !=
        elementType(*this).getIntOrFloatBitWidth())
      return emitOpError("cannot bitcast ")
             << first << " to " << elementType(*this) << " of another width";
    return success();
  default:
    return verifyUniform(*this, elements);
  }
}

//===----------------------------------------------------------------------===//
// Reductions and contiguous
//===----------------------------------------------------------------------===//

LogicalResult luminal::verifyTile(Operation *op, TileAttr tile) {
  if (!tile)
    return success();
  DigitSet seen;
  for (TileDigit loop : tile.getLoops()) {
    if (seen.contains(loop.digit))
      return op->emitOpError("has a tile that repeats the digit ")
             << axisName(loop.digit.axis) << "." << loop.digit.level;
    seen.insert(loop.digit);
  }
  return success();
}

static LogicalResult verifyTensorReduction(ReduceOp reduce) {
  if (!reduce.getDims() || reduce.getOver() || reduce.getTile() ||
      reduce.getMemory() || reduce.getThrough() || !reduce.getRepair().empty())
    return reduce->emitOpError("of a tensor takes `dims` and nothing else");
  auto type = cast<RankedTensorType>(reduce.getInput().getType());
  int64_t previous = -1;
  for (int64_t dim : reduce.getDims().asArrayRef()) {
    if (dim <= previous || dim >= type.getRank())
      return reduce->emitOpError("needs `dims` that ascend from 0 and lie "
                                 "below the rank ")
             << type.getRank();
    previous = dim;
  }
  return verifyResultType(reduce.operator->(),
                          reducedType(type, reduce.getDims().asArrayRef()));
}

static LogicalResult verifyTermReduction(ReduceOp reduce) {
  TileAttr over = reduce.getOver();
  if (!over || over.getLoops().empty() || reduce.getDims())
    return reduce->emitOpError(
        "of a term takes digits in `over` and no `dims`");
  Digit next = over.getLoops().front().digit;
  for (TileDigit loop : over.getLoops()) {
    if (loop.digit != next)
      return reduce->emitOpError("must be over consecutive digits of one axis");
    ++next.level;
  }
  Operation *op = reduce.operator->();
  auto operands = cast<TermType>(
      pointwiseType(elementType(reduce.getInput()), op->getOperands()));
  if (operands.getDigits().depth(next.axis) > next.level)
    return reduce->emitOpError("has an operand that varies along the later "
                               "digit ")
           << axisName(next.axis) << "." << next.level;
  if (failed(verifyTile(op, reduce.getTile())) ||
      failed(verifyRepair(op, reduce.isSum(), reduce.getRepair())))
    return failure();
  ReduceOp below(reduce.getInput().getDefiningOp());
  if (!reduce.getRepair().empty() &&
      (over != serialTile(op->getContext(), next.axis, 0, 1) ||
       reduce.getThrough() || (below && below.getThrough())))
    return reduce->emitOpError("has a repair, so it must be over one first "
                               "digit, in a serial loop and without `through`");
  return verifyResultType(op, reducedType(operands, over));
}

static LogicalResult verifyReduction(Operation *op) {
  if (failed(verifyTypes(op)))
    return failure();
  return isa<TermType>(op->getOperand(0).getType())
             ? verifyTermReduction(ReduceOp(op))
             : verifyTensorReduction(ReduceOp(op));
}

LogicalResult SumReduceOp::verify() { return verifyReduction(*this); }
LogicalResult MaxReduceOp::verify() { return verifyReduction(*this); }

LogicalResult ContiguousOp::verify() {
  if (!isa<TermType>(getType()) && (getTileAttr() || getMemory()))
    return emitOpError("of a tensor takes no tile and no memory");
  if (std::optional<ArrayRef<int64_t>> padding = getPadding())
    if (getMemory() != Memory::Shared || !getTileAttr() ||
        padding->size() != getTileAttr().getLoops().size() ||
        llvm::any_of(*padding, [](int64_t n) { return n < 0 || n > 1024; }))
      return emitOpError("takes padding only in shared memory: a number from 0 "
                         "to 1024 for each digit of its tile");
  if (getSwizzled() && (getMemory() != Memory::Shared || getPadding()))
    return emitOpError("can be swizzled only in shared memory without padding");
  if (std::optional<uint64_t> stages = getStages();
      stages ? getMemory() != Memory::Shared || *stages < 1 || *stages > 8
             : getBulk())
    return emitOpError("needs from 1 to 8 stages, in shared memory, to be "
                       "copied asynchronously");
  return success(succeeded(verifyTypes(*this)) &&
                 succeeded(verifyTile(*this, getTileAttr())));
}

//===----------------------------------------------------------------------===//
// Structural ops
//===----------------------------------------------------------------------===//

static LogicalResult verifyResource(ConstantOp op,
                                    DenseResourceElementsAttr resource) {
  // Printing may elide a resource, and such a program can still be transformed.
  const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  size_t bytes =
      resource.getNumElements() *
      llvm::divideCeil(resource.getType().getElementTypeBitWidth(), 8);
  if (blob && blob->getData().size() != bytes)
    return op.emitOpError("has a resource of ")
           << blob->getData().size() << " bytes where its type takes " << bytes;
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr, FloatAttr,
           IntegerAttr>(getValue()))
    return emitOpError("needs dense elements, a dense resource or a number");
  if (failed(verifyTypes(*this)) ||
      failed(verifyResultType(*this, constantType(getValue()))))
    return failure();
  auto resource = dyn_cast<DenseResourceElementsAttr>(getValue());
  return resource ? verifyResource(*this, resource) : success();
}

/// `space` is a map or a set, and `exprs` are its results or constraints.
static LogicalResult verifyIndexExprs(Operation *op, auto space,
                                      ArrayRef<AffineExpr> exprs) {
  auto shape = cast<ShapedType>(op->getResult(0).getType()).getShape();
  if (space.getNumDims() != shape.size() || space.getNumSymbols() != 0)
    return op->emitOpError("needs index expressions of ")
           << shape.size() << " dimensions and no symbols";
  for (AffineExpr expr : exprs) {
    if (!isIndexExpr(expr))
      return op->emitOpError("may multiply an index only by a constant and "
                             "divide it only by a positive one, of 48 bits");
    if (!isSafeIndexExpr(expr, shape))
      return op->emitOpError("has an index that can pass the limit of 2^62");
  }
  return success();
}

static LogicalResult verifyMap(Operation *op, AffineMap map, int64_t results) {
  if (map.getNumResults() != results)
    return op->emitOpError("needs a map with ")
           << results << (results == 1 ? " result" : " results") << ", not "
           << map.getNumResults();
  return verifyIndexExprs(op, map, map.getResults());
}

/// An op that moves the elements of its first operand.
static LogicalResult verifyMovement(Operation *op) {
  if (failed(verifyTypes(op)))
    return failure();
  return verifyElements(op, {op->getOperand(0), op->getResult(0)},
                        Elements::Any);
}

LogicalResult IotaOp::verify() {
  return success(
      succeeded(verifyTypes(*this)) &&
      succeeded(verifyElements(*this, getResult(), Elements::Integers)) &&
      succeeded(verifyMap(*this, getMap(), 1)));
}

LogicalResult ViewOp::verify() {
  if (failed(verifyMovement(*this)) ||
      failed(verifyMap(*this, getMap(), getInput().getType().getRank())))
    return failure();
  if (TypedAttr fill = getFillAttr();
      fill && (!isa<FloatAttr, IntegerAttr>(fill) ||
               fill.getType() != elementType(*this)))
    return emitOpError("needs a fill that is a number of type ")
           << elementType(*this);
  if (IntegerSetAttr valid = getValidAttr())
    return verifyIndexExprs(*this, valid.getValue(),
                            valid.getValue().getConstraints());
  return success();
}

/// `indices` name an element of `indexed` for each one of `dense`.
static LogicalResult verifyIndices(Operation *op, ValueRange indices,
                                   ShapedType indexed, ShapedType dense) {
  if (failed(verifyMovement(op)))
    return failure();
  if (std::cmp_not_equal(indices.size(), indexed.getRank()))
    return op->emitOpError("needs one index for each dimension of ")
           << indexed << ", not " << indices.size();
  for (Value index : indices)
    if (!isInteger(elementType(index)) ||
        cast<ShapedType>(index.getType()).getShape() != dense.getShape())
      return op->emitOpError("needs integer indices in the shape of ")
             << dense << ", not " << index.getType();
  return success();
}

LogicalResult GatherOp::verify() {
  if (failed(
          verifyIndices(*this, getIndices(), getInput().getType(), getType())))
    return failure();
  if (getInput().getType().getNumElements() == 0 &&
      getType().getNumElements() != 0)
    return emitOpError("cannot read from an empty tensor");
  return success();
}

LogicalResult ScatterOp::verify() {
  return verifyIndices(*this, getIndices(), getType(), getInput().getType());
}
