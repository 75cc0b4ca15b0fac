#include "InstructionBuilder.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Dialect/Library.h"

#include <bit>

using namespace mlir;
using namespace mlir::luminal;
using Id = InstructionBuilder::Id;

static LuminalElement toElement(Type element) {
  return static_cast<LuminalElement>(
      toRuntimeType(RankedTensorType::get({}, element)).element);
}

static LuminalElement widened(LuminalElement element) {
  return element == LuminalF16 || element == LuminalBF16 ? LuminalF32 : element;
}

Id InstructionBuilder::append(LuminalOp op, LuminalElement element,
                              ArrayRef<Id> uses, int64_t bits) {
  auto use = [&](size_t i) { return i < uses.size() ? uses[i] : 0; };
  kernel.instructions.push_back({op, element, use(0), use(1), use(2), {bits}});
  return kernel.instructions.size() - 1;
}

Id InstructionBuilder::pure(LuminalOp op, LuminalElement element,
                            ArrayRef<Id> uses, int64_t bits) {
  auto [entry, isNew] =
      known.try_emplace({op, element, uses.empty() ? 0 : uses.front(),
                         uses.empty() ? 0 : uses.back(), bits});
  if (isNew) {
    entry->second = append(op, element, uses, bits);
    made.push_back(entry);
  }
  return entry->second;
}

LuminalElement InstructionBuilder::elementOf(Id value) const {
  return kernel.instructions[value].element;
}

std::optional<int64_t> InstructionBuilder::knownIndex(Id value) const {
  const LuminalInstruction &source = kernel.instructions[value];
  if (source.op != LuminalOpConstant || source.element != LuminalI64)
    return std::nullopt;
  return source.value.integer;
}

Id InstructionBuilder::operand(int64_t position, Type element) {
  return pure(LuminalOpOperand, toElement(element), {}, position);
}

Id InstructionBuilder::tile(int64_t size, Type element) {
  return append(LuminalOpContiguous, widened(toElement(element)), {},
                std::max<int64_t>(size, 1));
}

Id InstructionBuilder::load(Id memory, Id index) {
  LuminalElement element = elementOf(memory);
  return cast(append(LuminalOpLoad, element, {memory, index}),
              widened(element));
}

void InstructionBuilder::write(LuminalOp op, Id memory, Id index, Id value) {
  LuminalElement element = elementOf(memory);
  append(op, element, {memory, index, cast(value, element)});
}

void InstructionBuilder::loop(Id begin, Id end, LuminalMapping mapping,
                              function_ref<void(Id)> body) {
  size_t outside = made.size();
  Id step = append(LuminalOpLoop, LuminalI64, {begin, end}, mapping);
  body(step);
  append(LuminalOpEnd, LuminalI64, step);
  for (; made.size() > outside; made.pop_back())
    known.erase(made.back());
}

Id InstructionBuilder::constant(TypedAttr value) {
  LuminalElement element = widened(toElement(value.getType()));
  if (auto real = dyn_cast<FloatAttr>(value))
    return pure(LuminalOpConstant, element, {},
                std::bit_cast<int64_t>(real.getValueAsDouble()));
  APInt bits = mlir::cast<IntegerAttr>(value).getValue();
  bool isSigned = element != LuminalI1 && element < LuminalUI8;
  return pure(LuminalOpConstant, element, {},
              isSigned ? bits.getSExtValue()
                       : static_cast<int64_t>(bits.getZExtValue()));
}

Id InstructionBuilder::cast(Id value, LuminalElement element) {
  return elementOf(value) == element ? value
                                     : pure(LuminalOpCast, element, value);
}

Id InstructionBuilder::convert(Id value, Type element) {
  LuminalElement wanted = toElement(element);
  return cast(cast(value, wanted), widened(wanted));
}

Id InstructionBuilder::add(Id lhs, Id rhs) {
  std::optional<int64_t> x = knownIndex(lhs), y = knownIndex(rhs);
  if (x && y)
    return index(static_cast<int64_t>(static_cast<uint64_t>(*x) + *y));
  if (x == 0 || y == 0)
    return x == 0 ? rhs : lhs;
  return pure(LuminalOpAdd, elementOf(lhs), {lhs, rhs});
}

Id InstructionBuilder::multiply(Id lhs, Id rhs) {
  if (elementOf(rhs) == LuminalI1)
    std::swap(lhs, rhs);
  std::optional<int64_t> x = knownIndex(lhs), y = knownIndex(rhs);
  if (x && y)
    return index(static_cast<int64_t>(static_cast<uint64_t>(*x) * *y));
  if (y == 1 && elementOf(lhs) == LuminalI64)
    return lhs;
  return pure(LuminalOpMul, elementOf(rhs), {lhs, rhs});
}

Id InstructionBuilder::less(Id lhs, Id rhs) {
  return pure(LuminalOpLessThan, LuminalI1, {lhs, rhs});
}

Id InstructionBuilder::index(int64_t value) {
  return pure(LuminalOpConstant, LuminalI64, {}, value);
}

Id InstructionBuilder::quotient(Id value, int64_t divisor) {
  if (std::optional<int64_t> x = knownIndex(value))
    return index(llvm::divideFloorSigned(*x, divisor));
  return divisor == 1 ? value
                      : pure(LuminalOpQuotient, LuminalI64, value, divisor);
}

Id InstructionBuilder::least(Id lhs, Id rhs) {
  Id gap = add(lhs, scale(rhs, -1));
  return add(rhs, multiply(less(lhs, rhs), gap));
}

Id InstructionBuilder::greatest(Id lhs, Id rhs) {
  Id gap = add(lhs, scale(rhs, -1));
  return add(rhs, multiply(less(rhs, lhs), gap));
}

Id InstructionBuilder::pointwise(Operation *op, ArrayRef<Id> operands) {
  Type element = elementType(op->getResult(0));
  Id x = operands.front(), y = operands.back();
  auto rounded = [&](LuminalOp own) {
    return convert(pure(own, elementOf(x), operands), element);
  };
  return TypeSwitch<Operation *, Id>(op)
      .Case([&](Exp2Op) { return rounded(LuminalOpExp2); })
      .Case([&](Log2Op) { return rounded(LuminalOpLog2); })
      .Case([&](SinOp) { return rounded(LuminalOpSin); })
      .Case([&](RecipOp) { return rounded(LuminalOpRecip); })
      .Case([&](SqrtOp) { return rounded(LuminalOpSqrt); })
      .Case([&](AddOp) { return convert(add(x, y), element); })
      .Case([&](MulOp) { return convert(multiply(x, y), element); })
      .Case([&](ModOp) { return rounded(LuminalOpMod); })
      .Case([&](LessThanOp) { return less(x, y); })
      .Case([&](CastOp) { return convert(x, element); })
      .Case([&](CallOp call) { return expand(call, operands); });
}

/// Builds the definition in a block of its own, so that the kernel stays as it
/// is.
Id InstructionBuilder::expand(CallOp call, ArrayRef<Id> operands) {
  Block block;
  DenseMap<Value, Id> values;
  for (auto [type, operand] : llvm::zip(call->getOperandTypes(), operands))
    values[block.addArgument(type, loc)] = operand;
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&block);
  Operation *copy = builder.insert(call->cloneWithoutRegions());
  copy->setOperands(block.getArguments());
  Value result = expandCall(builder, mlir::cast<CallOp>(copy));
  copy->erase();
  for (Operation &op : block) {
    auto uses = llvm::map_to_vector(
        op.getOperands(), [&](Value operand) { return values.at(operand); });
    auto number = dyn_cast<ConstantOp>(op);
    Id value = number ? constant(number.getValue()) : pointwise(&op, uses);
    values[op.getResult(0)] = value;
  }
  return values.at(result);
}

Id InstructionBuilder::call(Function function, ArrayRef<Id> operands,
                            TypeRange elements) {
  Block block;
  for (Type element : elements)
    block.addArgument(TermType::get(element, DigitSet()), loc);
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&block);
  return expand(CallOp::create(builder, loc, function, block.getArguments()),
                operands);
}
