// Walks a loop nest and emits it. Every loop stays a loop, whose bound is
// computed where the axis has a tail.

#include "Luminal/Conversion/KernelToInstructions.h"

#include "InstructionBuilder.h"
#include "Luminal/LoopNest/LoopNest.h"

using namespace mlir;
using namespace mlir::luminal;
using Id = InstructionBuilder::Id;
using Kind = Statement::Kind;

namespace {

class Emitter {
public:
  Emitter(KernelOp kernel, const LoopNest &nest)
      : kernel(kernel), nest(nest), b(kernel.getLoc()),
        types(kernel.getContext()), states(nest.loops.size()) {}

  runtime::PluginKernel run() {
    for (BlockArgument input : kernel.getBody()->getArguments())
      b.operand(input.getArgNumber(), elementType(input));
    result = b.operand(kernel.getNumOperands(), elementType(kernel));
    for (const RunTimeScalar &scalar : nest.scalars) {
      Id given =
          b.load(b.operand(scalar.input, types.getI32Type()), b.index(0));
      Id value = b.convert(given, types.getI64Type());
      scalars.push_back(b.least(b.greatest(value, b.index(scalar.least)),
                                b.index(scalar.most)));
    }
    emitBody(nest.root());
    return b.take();
  }

private:
  struct LoopState {
    Id step = 0, firstStep = 0;
    /// The points of the axis in the current step, and their number if every
    /// step has as many.
    Id span = 0;
    std::optional<int64_t> evenSpan;
  };

  void emitBody(const Loop &loop);
  void emitLoop(const Loop &loop);
  Id evaluate(const Index &index, ArrayRef<Id> symbols = {});
  Id evaluate(const Bound &bound);
  Id emit(const Statement &statement);
  Id load(const Statement &statement, MutableArrayRef<Id> symbols);
  Id stretch(const Statement &statement);
  void eachPartial(const Statement &statement, function_ref<void(Id)> visit);

  KernelOp kernel;
  const LoopNest &nest;
  InstructionBuilder b;
  Builder types;
  Id result = 0;
  std::vector<LoopState> states;
  SmallVector<Id, 2> scalars;
  DenseMap<const Buffer *, Id> tiles;
  DenseMap<const Statement *, Id> values;
};

} // namespace

static LuminalMapping mappingOf(const Loop &loop) {
  if (loop.is(Mapping::Cores))
    return LuminalCores;
  if (loop.is(Mapping::Lanes))
    return LuminalLanes;
  return loop.is(Mapping::Unrolled) ? LuminalUnrolled : LuminalSerial;
}

Id Emitter::evaluate(const Index &index, ArrayRef<Id> symbols) {
  Id sum = b.index(index.constant());
  for (const Index::Part &part : index.parts()) {
    Id value = 0;
    if (part.kind == Index::Kind::Variable && nest.scalarAt(part.value)) {
      value = scalars[part.value - LoopNest::kFirstScalar];
    } else if (part.kind == Index::Kind::Variable) {
      value = part.value < Index::kFirstSymbol
                  ? states[part.value].step
                  : symbols[part.value - Index::kFirstSymbol];
    } else {
      Id dividend = evaluate(*part.inner, symbols);
      value = b.quotient(dividend, part.value);
      if (part.kind == Index::Kind::Remainder)
        value = b.add(dividend, b.scale(value, -part.value));
    }
    sum = b.add(sum, b.scale(value, part.scale));
  }
  return sum;
}

Id Emitter::evaluate(const Bound &bound) {
  if (bound.parts.empty())
    return evaluate(bound.value);
  Id value = evaluate(bound.parts.front());
  for (const Bound &part : llvm::drop_begin(bound.parts))
    value = bound.isLeast ? b.least(value, evaluate(part))
                          : b.greatest(value, evaluate(part));
  return value;
}

Id Emitter::load(const Statement &statement, MutableArrayRef<Id> symbols) {
  auto source = cast<BlockArgument>(cast<LoadOp>(statement.op).getSource());
  int64_t size = cast<ShapedType>(source.getType()).getNumElements();
  if (size == 0)
    return b.constant(types.getZeroAttr(elementType(source)));
  for (Id &symbol : symbols)
    symbol = b.convert(symbol, types.getI64Type());
  Id index = evaluate(statement.address, symbols);
  if (statement.mayStray) {
    index = b.multiply(b.less(b.index(0), index), index);
    index = b.multiply(b.less(index, b.index(size)), index);
  }
  return b.load(b.operand(source.getArgNumber(), elementType(source)), index);
}

Id Emitter::stretch(const Statement &statement) {
  Type element = elementType(statement.op->getResult(0));
  if (!statement.steps)
    return b.constant(types.getFloatAttr(element, 1));
  const Loop &loop = *statement.steps;
  Id points = states[loop.number].span;
  if (cast<StretchOp>(statement.op).getRunning())
    points = b.add(points, b.scale(states[loop.number].step, loop.stride));
  auto extent = static_cast<double>(nest.axes[loop.digit.digit.axis].extent);
  return b.call(Function::Div,
                {b.constant(types.getFloatAttr(element, extent)),
                 b.convert(points, element)},
                {element, element});
}

/// Visits the index of each partial result of a reduced digit on lanes.
void Emitter::eachPartial(const Statement &statement,
                          function_ref<void(Id)> visit) {
  Id first = evaluate(statement.address), zero = b.index(0);
  b.loop(zero, b.index(statement.buffer->shape.back()), LuminalSerial,
         [&](Id lane) { visit(b.add(first, lane)); });
}

/// Gives 0 for a statement without a value.
Id Emitter::emit(const Statement &statement) {
  SmallVector<Id, 3> operands;
  for (const Statement *operand : statement.operands)
    operands.push_back(values.at(operand));
  Operation *op = statement.op;
  Type element = elementType(op->getResult(0));
  const Buffer *buffer = statement.buffer;
  Id tile = tiles.lookup(buffer);
  auto at = [&] { return evaluate(statement.address); };
  LuminalOp join = addsUp(op) ? LuminalOpSumReduce : LuminalOpMaxReduce;
  if (statement.kind == Kind::Accumulate || statement.kind == Kind::Repair)
    for (Id &operand : operands)
      operand = b.convert(operand, buffer->element);

  switch (statement.kind) {
  case Kind::Compute:
    if (auto constant = dyn_cast<ConstantOp>(op))
      return b.constant(constant.getValue());
    if (isa<StretchOp>(op))
      return stretch(statement);
    return isa<IndexOp>(op) ? b.convert(at(), element)
                            : b.pointwise(op, operands);
  case Kind::Load:
    return load(statement, operands);
  case Kind::Store:
    b.write(LuminalOpStore, result, at(), operands[0]);
    return 0;
  case Kind::Read: {
    Id value = b.load(tile, at());
    return buffer->element == element ? value : b.convert(value, element);
  }
  case Kind::Write:
    b.write(LuminalOpStore, tile, at(), operands[0]);
    return 0;
  case Kind::Clear: {
    Id identity = b.constant(reductionIdentity(addsUp(op), buffer->element));
    auto clear = [&](Id index) {
      b.write(LuminalOpStore, tile, index, identity);
    };
    if (buffer->tile.empty() ||
        statement.digits.contains(buffer->tile.back().digit))
      clear(at());
    else
      eachPartial(statement, clear);
    return 0;
  }
  case Kind::Accumulate:
    if (operands.size() == 2)
      operands = {b.multiply(operands[0], operands[1])};
    b.write(join, tile, at(), operands[0]);
    return 0;
  case Kind::Repair: {
    Id scaled = b.multiply(b.load(tile, at()), operands[1]);
    b.write(LuminalOpStore, tile, at(), b.add(scaled, operands[0]));
    return 0;
  }
  case Kind::Carry: {
    const LoopState &state = states[statement.steps->number];
    Id before = b.load(tile, at());
    b.write(LuminalOpStore, tile, at(), operands[0]);
    return b.call(Function::Select,
                  {b.less(state.firstStep, state.step), before, operands[0]},
                  {types.getI1Type(), element, element});
  }
  case Kind::Combine: {
    Id total = b.tile(1, buffer->element), zero = b.index(0);
    b.write(LuminalOpStore, total, zero,
            b.constant(reductionIdentity(addsUp(op), buffer->element)));
    eachPartial(statement, [&](Id index) {
      b.write(join, total, zero, b.load(tile, index));
    });
    return b.load(total, zero);
  }
  }
  llvm_unreachable("unknown statement");
}

void Emitter::emitBody(const Loop &loop) {
  for (const Buffer *buffer : loop.buffers)
    tiles[buffer] = b.tile(buffer->size(), buffer->element);
  for (Item item : loop.body) {
    if (auto *inner = dyn_cast<Loop *>(item)) {
      emitLoop(*inner);
      continue;
    }
    const Statement *statement = cast<Statement *>(item);
    Id value = emit(*statement);
    values[statement] = value;
  }
}

void Emitter::emitLoop(const Loop &loop) {
  std::optional<int64_t> count = loop.earlier
                                     ? states[loop.earlier->number].evenSpan
                                     : nest.axes[loop.digit.digit.axis].extent;
  Id points = count ? b.index(*count) : states[loop.earlier->number].span;
  Id begin = b.index(0);
  Id end = b.quotient(b.add(points, b.index(loop.stride - 1)), loop.stride);
  if (loop.live) {
    begin = b.greatest(begin, evaluate(loop.live->begin));
    end = b.least(end, evaluate(loop.live->end));
  }
  b.loop(begin, end, mappingOf(loop), [&](Id step) {
    LoopState &state = states[loop.number];
    state = {step, begin, b.index(loop.stride)};
    if (loop.stride == 1 || (count && *count % loop.stride == 0))
      state.evenSpan = loop.stride;
    else
      state.span =
          b.least(state.span, b.add(points, b.scale(step, -loop.stride)));
    emitBody(loop);
  });
}

FailureOr<mlir::luminal::runtime::PluginKernel>
mlir::luminal::lowerKernelToInstructions(KernelOp kernel,
                                         const Target &target) {
  LoopNest nest;
  if (failed(nest.build(kernel, target)))
    return nest.culprit->emitOpError(nest.problem);
  return Emitter(kernel, nest).run();
}
