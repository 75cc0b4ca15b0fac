// The signature of a bounded function, its conditions, and its stored tensors.

#include "Bounder.h"

#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::luminal::bounding {

Bounder::Bounder(func::FuncOp function, Operation *scope,
                 std::vector<Equation> *equations)
    : builder(function.getLoc(), function.getContext()), function(function),
      scope(scope), equations(equations),
      firstSize(function.getNumArguments()) {
  function.getContext()
      ->loadDialect<arith::ArithDialect, tensor::TensorDialect>();
}

Shape Bounder::shapeOf(Value value) const {
  if (auto known = shapes.find(value); known != shapes.end())
    return known->second;
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return tensor ? Shape(tensor.getShape().begin(), tensor.getShape().end())
                : Shape();
}

std::optional<Size> Bounder::numberOf(OpFoldResult value) const {
  if (auto constant = dyn_cast<Attribute>(value))
    return Size(cast<IntegerAttr>(constant).getInt());
  auto known = numbers.find(cast<Value>(value));
  return known == numbers.end() ? std::nullopt : std::optional(known->second);
}

FailureOr<Shape> Bounder::numbersOf(Operation *op,
                                    ArrayRef<OpFoldResult> values) {
  Shape result;
  for (OpFoldResult value : values) {
    std::optional<Size> number = numberOf(value);
    if (!number)
      return refuse(op) << "it has a dynamic size that does not follow from "
                           "the arguments' dimensions";
    result.push_back(*number);
  }
  return result;
}

int64_t Bounder::extentOf(const Size &size) const {
  return int64_t(std::clamp(sizes.span(size).high, Integer(0),
                            Integer(importing::kMaxElements + 1)));
}

int64_t Bounder::argumentFor(const Size &size) {
  if (size.asConstant())
    return -1;
  int64_t number = llvm::find(sizeArguments, size) - sizeArguments.begin();
  if (number == std::ssize(sizeArguments)) {
    sizeArguments.push_back(size);
    function.front().addArgument(
        RankedTensorType::get({}, builder.getI32Type()), function.getLoc());
  }
  return firstSize + number;
}

Value Bounder::indexOf(const Size &size) {
  Value index;
  if (std::optional<Integer> constant = size.asConstant()) {
    index = arith::ConstantIndexOp::create(builder, int64_t(*constant));
  } else {
    Value argument = function.front().getArgument(argumentFor(size));
    index = arith::IndexCastOp::create(builder, builder.getIndexType(),
                                       extract(argument, {}));
  }
  numbers[index] = size;
  return index;
}

LogicalResult Bounder::requireAtLeast(Operation *op, const Size &a,
                                      const Size &b, const Twine &what) {
  Span excess = sizes.span(a - b);
  if (equations || excess.low >= 0)
    return success();
  if (excess.high < 0)
    return refuse(op) << "it needs " << what;
  if (llvm::is_contained(llvm::map_range(conditions,
                                         [](const Condition &condition) {
                                           return condition.excess;
                                         }),
                         a - b))
    return success();
  std::string place;
  if (auto loc = op->getLoc()->findInstanceOf<FileLineColLoc>())
    place = llvm::formatv(" at {0}:{1}:{2}", loc.getFilename().strref(),
                          loc.getLine(), loc.getColumn());
  conditions.push_back({a - b, ("'" + op->getName().getStringRef() + "'" +
                                place + " needs " + what)
                                   .str()});
  return success();
}

void Bounder::noteEqual(const Size &a, const Size &b) {
  Size difference = a - b;
  if (!equations || difference.asConstant() || difference.terms.size() > 2)
    return;
  const auto &[first, firstFactor] = *difference.terms.begin();
  const auto &[last, lastFactor] = *difference.terms.rbegin();
  std::optional<unsigned> dimension = sizes.asDimension(last);
  if (!dimension)
    return;
  if (std::optional<unsigned> other = sizes.asDimension(first);
      other && firstFactor == -lastFactor)
    equations->push_back({*dimension, other});
  if (Integer fixed = -firstFactor / lastFactor;
      first.empty() && firstFactor % lastFactor == 0 && fixed > 0 &&
      fixed <= INT32_MAX)
    equations->push_back({*dimension, std::nullopt, int64_t(fixed)});
}

LogicalResult Bounder::requireEqual(Operation *op, const Size &a,
                                    const Size &b) {
  if (a == b)
    return success();
  noteEqual(a, b);
  std::string what =
      "the sizes " + sizes.print(a) + " and " + sizes.print(b) + " to be equal";
  return success(succeeded(requireAtLeast(op, a, b, what)) &&
                 succeeded(requireAtLeast(op, b, a, what)));
}

LogicalResult Bounder::requireShape(Operation *op, ArrayRef<Size> shape) {
  for (const Size &size : shape) {
    if (failed(requireAtLeast(
            op, size, 0, "the size " + sizes.print(size) + " to be 0 or more")))
      return failure();
    if (!equations && !size.asConstant() && extentOf(size) > INT32_MAX)
      return refuse(op) << "its size " << sizes.print(size)
                        << " may be beyond 2^31 - 1";
  }
  return success();
}

void Bounder::setShape(Value value, ArrayRef<Size> shape) {
  auto extents = llvm::map_to_vector(
      shape, [&](const Size &size) { return extentOf(size); });
  value.setType(cast<TensorType>(value.getType()).clone(extents));
  if (llvm::any_of(shape, [](const Size &size) { return !size.asConstant(); }))
    shapes[value] = Shape(shape);
}

Value Bounder::generate(ArrayRef<Size> shape, Type element,
                        function_ref<Value(Values)> body) {
  auto extents = llvm::map_to_vector(
      shape, [&](const Size &size) { return extentOf(size); });
  Value result = tensor::GenerateOp::create(
      builder, RankedTensorType::get(extents, element), ValueRange(),
      [&](OpBuilder &inner, Location, ValueRange position) {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointToEnd(inner.getInsertionBlock());
        tensor::YieldOp::create(builder, body(Values(position)));
      });
  setShape(result, shape);
  return result;
}

Value Bounder::extract(Value tensor, ValueRange subscripts) {
  return tensor::ExtractOp::create(builder, tensor, subscripts);
}

Value Bounder::clamp(Value subscript, const Size &size) {
  if (size.asConstant() || indices.lookup(subscript) == size)
    return subscript;
  Value end = indexOf(size);
  Value last = arith::SubIOp::create(builder, end, indexOf(1));
  return arith::MinSIOp::create(builder, subscript, last);
}

FailureOr<Value> Bounder::conform(Operation *op, Value tensor,
                                  ArrayRef<Size> shape) {
  Shape own = shapeOf(tensor);
  if (ArrayRef(own) == shape)
    return tensor;
  if (own.size() != shape.size())
    return refuse(op) << "its operands' ranks differ";
  for (auto [a, b] : llvm::zip_equal(shape, own))
    if (failed(requireEqual(op, a, b)))
      return failure();
  return generate(shape, getElementTypeOrSelf(tensor),
                  [&](const Values &at) { return extract(tensor, at); });
}

LogicalResult Bounder::conform(OpOperand &operand, ArrayRef<Size> shape) {
  FailureOr<Value> value = conform(operand.getOwner(), operand.get(), shape);
  if (succeeded(value))
    operand.set(*value);
  return value;
}

LogicalResult Bounder::replace(Operation *op, ValueRange values) {
  builder.setLoc(op->getLoc());
  builder.setInsertionPoint(op);
  for (auto [result, value] : llvm::zip_equal(op->getResults(), values)) {
    Shape shape = shapeOf(value);
    if (auto declared = dyn_cast<RankedTensorType>(result.getType())) {
      if (declared.getRank() != std::ssize(shape))
        return refuse(op) << "it declares " << declared << " for a tensor of "
                          << "rank " << shape.size();
      for (auto [size, extent] : llvm::zip_equal(shape, declared.getShape()))
        if (ShapedType::isStatic(extent))
          size = extent;
    }
    FailureOr<Value> conformed = conform(op, value, shape);
    if (failed(conformed))
      return failure();
    result.replaceAllUsesWith(*conformed);
  }
  replaced.push_back(op);
  return success();
}

LogicalResult Bounder::bindArguments(const Dimensions &dimensions,
                                     const SizeRanges &ranges) {
  for (unsigned result = 0; result < function.getNumResults(); ++result)
    if (function.getResultAttr(result, kUpdatesAttr))
      return emitError(function.getLoc())
             << "a function with a '?' cannot have " << kUpdatesAttr;
  for (BlockArgument argument : function.getArguments()) {
    if (isa<UnrankedTensorType>(argument.getType()))
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber() << " has no rank";
    if (!isDynamic(argument.getType()))
      continue;
    Shape shape = shapeOf(argument);
    for (const Dimensions::Axis &axis : dimensions.axes) {
      if (axis.argument != argument.getArgNumber())
        continue;
      shape[axis.position] = axis.fixed;
      if (std::optional<unsigned> number = axis.dimension)
        shape[axis.position] = sizes.dimension(
            *number, dimensions.all[*number].name,
            {Integer(ranges[*number].first), Integer(ranges[*number].second)});
    }
    setShape(argument, shape);
  }
  return success();
}

/// Most sizes serve only to compute shapes, and need no argument after all.
void Bounder::removeUnused() {
  for (Operation *op : replaced) {
    op->dropAllDefinedValueUses();
    op->erase();
  }
  Block &body = function.front();
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  SmallVector<std::pair<Operation *, Shape>> masked;
  body.walk([&](Operation *op) {
    if (auto live = op->getAttrOfType<DenseI64ArrayAttr>(kLiveAttr)) {
      Shape &own = masked.emplace_back(op, Shape()).second;
      for (int64_t argument : live.asArrayRef())
        own.push_back(argument < 0 ? 0 : sizeArguments[argument - firstSize]);
    }
  });
  for (int64_t number = std::ssize(sizeArguments); number-- > 0;) {
    if (body.getArgument(firstSize + number).use_empty()) {
      body.eraseArgument(firstSize + number);
      sizeArguments.erase(sizeArguments.begin() + number);
    }
  }
  for (auto &[op, shape] : masked)
    op->setAttr(kLiveAttr, liveAttr(shape));
}

DenseI64ArrayAttr Bounder::liveAttr(ArrayRef<Size> shape) {
  return builder.getDenseI64ArrayAttr(llvm::map_to_vector(
      shape, [&](const Size &size) { return argumentFor(size); }));
}

BoundedSignature Bounder::finish() {
  Block &body = function.front();
  auto results = llvm::map_to_vector(
      body.back().getOperands(), [&](Value value) { return shapeOf(value); });
  removeUnused();
  for (auto [number, shape] : llvm::enumerate(results))
    if (DenseI64ArrayAttr live = liveAttr(shape);
        llvm::any_of(live.asArrayRef(), [](int64_t at) { return at >= 0; }))
      function.setResultAttr(number, kLiveAttr, live);
  function.setType(builder.getFunctionType(body.getArgumentTypes(),
                                           body.back().getOperandTypes()));
  for (unsigned number = 0; number < firstSize; ++number)
    function.removeArgAttr(number, kBoundAttr);
  for (auto [number, size] : llvm::enumerate(sizeArguments))
    function.setArgAttr(firstSize + number, "luminal.name",
                        builder.getStringAttr(sizes.print(size)));

  auto at = [sizes = sizes, conditions = conditions, arguments = sizeArguments,
             results](ArrayRef<int64_t> given) -> llvm::Expected<LiveSizes> {
    std::vector<Integer> atoms = sizes.atomsAt(given);
    for (const Condition &condition : conditions)
      if (SizeTable::evaluate(condition.excess, atoms) < 0)
        return llvm::createStringError("the inputs' sizes do not fit: " +
                                       condition.message);
    auto evaluate = [&](ArrayRef<Size> shape) {
      Extents extents;
      for (const Size &size : shape)
        extents.push_back(int64_t(SizeTable::evaluate(size, atoms)));
      return extents;
    };
    LiveSizes live{evaluate(arguments), {}};
    for (const Shape &shape : results)
      live.results.push_back(evaluate(shape));
    return live;
  };
  return {firstSize, std::move(at)};
}

FailureOr<BoundedSignature> Bounder::run(const Dimensions &dimensions,
                                         const SizeRanges &ranges) {
  if (!function.getBody().hasOneBlock())
    return refuse(function) << "it has no body, or branches between blocks";
  if (failed(bindArguments(dimensions, ranges)) ||
      failed(visit(function.front())))
    return failure();
  return finish();
}

} // namespace mlir::luminal::bounding
