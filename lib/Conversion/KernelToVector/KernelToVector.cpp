// Walks a loop nest and emits it. Unrolled steps and the vectors of a lanes
// loop are laid out in a row. The short last step of a loop is emitted apart,
// so every bound is a constant and no hot loop tests for a tail. Register tiles
// are allocas with constant indices, which LLVM turns into registers.

#include "Luminal/Conversion/KernelToVector.h"

#include "../Accumulators.h"
#include "DotProducts.h"
#include "Luminal/Conversion/ScalarEmitter.h"
#include "Luminal/LoopNest/LoopNest.h"
#include "Luminal/LoopNest/Prefetches.h"
#include "VectorAccess.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kMostStatements = 200'000;

class Emitter {
public:
  Emitter(const LoopNest &nest, func::FuncOp function, const Target &target)
      : nest(nest), function(function),
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(),
                                             &function.front())),
        scalars(b, function.getLoc()), lanes(target.lanes()),
        states(nest.loops.size()), access(b, states, lanes),
        dots(nest, target) {
    if (nest.prefetched)
      fetches = findPrefetches(nest);
  }

  LogicalResult run();
  int64_t getScratchBytes() const { return scratchBytes; }

private:
  /// The tasks that this call runs, counted from the current step's first.
  struct Tasks {
    Value begin, end;
  };
  using Instance = std::pair<const Statement *, SmallVector<int64_t, 4>>;

  Value allocate(const Buffer &buffer);
  Value tensorOf(const Statement &statement);
  void prefetch(const Prefetch &fetch);
  void emitBody(const Loop &loop, Tasks tasks);
  void emitBlock(const Loop &loop, LoopState state, Tasks tasks);
  void emitLoop(const Loop &loop, Tasks tasks);
  void emitCores(const Loop &loop, int64_t whole, int64_t tail, Tasks tasks);
  void emitNarrowed(const Loop &loop, const StepRange &live, int64_t whole,
                    int64_t tail, Tasks tasks);
  Value evaluate(const Bound &bound);
  Value stepOf(const Loop &loop);
  Instance instanceOf(const Statement &statement) const;
  Place placeOf(const Statement &statement, ArrayRef<Value> symbols = {}) const;
  SmallVector<Value, 3> operandsOf(const Statement &statement) const;
  Value emit(const Statement &statement);
  /// `sums` plus `call`, or null unless that is a `dot` with instructions.
  Value addDot(const Statement &call, Value sums);
  Value read(const Statement &statement);
  void write(const Statement &statement, Value value);
  void clear(const Statement &statement);
  void accumulate(const Statement &statement, MutableArrayRef<Value> operands);
  Value carry(const Statement &statement, Value now);
  Value stretch(const Statement &statement);
  Value combine(const Statement &statement);

  const LoopNest &nest;
  func::FuncOp function;
  ImplicitLocOpBuilder b;
  ScalarEmitter scalars;
  int64_t lanes;
  std::vector<LoopState> states;
  VectorAccess access;
  Dots dots;
  std::vector<Prefetch> fetches;
  DenseMap<const Buffer *, Value> memories;
  /// For each narrowed loop, the first step that runs.
  DenseMap<const Loop *, Value> firstSteps;
  /// For each open block, the statements that it has emitted.
  std::vector<std::map<Instance, Value>> emitted;
  int64_t scratchBytes = 0, statementCount = 0;
};

} // namespace

static MemRefType flatMemory(int64_t size, Type element) {
  return MemRefType::get({size}, storageType(element));
}

static int64_t tasksInside(const LoopNest &nest, const Loop &loop) {
  int64_t tasks = 1;
  for (const Loop *inner : nest.coreLoops())
    tasks *= inner->depth > loop.depth ? inner->steps : 1;
  return tasks;
}

Value Emitter::allocate(const Buffer &buffer) {
  MemRefType type = flatMemory(buffer.size(), buffer.element);
  // A register tile gets a new alloca each time that its home is emitted.
  if (buffer.memory != Memory::Register && memories.contains(&buffer))
    return memories[&buffer];
  Value offset = access.index(scratchBytes);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(offset);
  if (buffer.memory == Memory::Register)
    return memref::AllocaOp::create(b, type, b.getI64IntegerAttr(kAlignment));
  scratchBytes +=
      llvm::divideCeilSigned(buffer.size() * type.getElementTypeBitWidth() / 8,
                             kAlignment) *
      kAlignment;
  Value scratch = function.getArgument(function.getNumArguments() - 3);
  return memref::ViewOp::create(b, type, scratch, offset, ValueRange());
}

/// A statement is emitted once for all unrolled steps that it does not vary
/// along.
Emitter::Instance Emitter::instanceOf(const Statement &statement) const {
  Instance instance{&statement, {}};
  for (const Loop *loop = statement.home; loop; loop = loop->parent)
    if (loop->isFlat() &&
        (statement.variesAlong(*loop) ||
         (statement.buffer && loop->depth <= statement.buffer->home->depth)))
      instance.second.push_back(states[loop->number].step);
  return instance;
}

Place Emitter::placeOf(const Statement &statement,
                       ArrayRef<Value> symbols) const {
  Place place{statement.address, symbols, std::nullopt, statement.mayStray};
  for (const Loop *loop = statement.home; loop; loop = loop->parent) {
    if (!loop->is(Mapping::Lanes) || !statement.variesAlong(*loop))
      continue;
    place.lanesLoop = loop->number;
    place.padded = statement.buffer && !statement.buffer->tile.empty() &&
                   statement.buffer->tile.back() == loop->digit;
  }
  if (const Loop *loop = statement.transposedAlong())
    place.rowLoop = loop->number;
  return place;
}

Value Emitter::read(const Statement &statement) {
  return scalars.fromStorage(
      statement.buffer->element,
      access.load(memories.at(statement.buffer), placeOf(statement)));
}

void Emitter::write(const Statement &statement, Value value) {
  access.store(scalars.toStorage(statement.buffer->element, value),
               memories.at(statement.buffer), placeOf(statement));
}

void Emitter::clear(const Statement &statement) {
  const Buffer &buffer = *statement.buffer;
  Value identity =
      scalars.constant(reductionIdentity(addsUp(statement.op), buffer.element));
  if (buffer.tile.empty() ||
      statement.digits.contains(buffer.tile.back().digit))
    return write(statement, identity);
  // All partial results, whether or not a tail reaches them.
  Value all = access.spread(scalars.toStorage(buffer.element, identity));
  for (int64_t first = 0; first < buffer.shape.back(); first += lanes) {
    Value at = access.offset({statement.address + first});
    vector::StoreOp::create(b, all, memories.at(&buffer), at);
  }
}

void Emitter::accumulate(const Statement &statement,
                         MutableArrayRef<Value> operands) {
  Value before = read(statement);
  if (isa<VectorType>(before.getType()))
    for (Value &operand : operands)
      operand = access.spread(operand);
  Value after = addsUp(statement.op) && statement.kind == Kind::Accumulate
                    ? addDot(*statement.operands.front(), before)
                    : Value();
  if (!after)
    after = stepAccumulator(b, scalars, statement, before, operands);
  // Dead lanes of a reduced digit must not reach the total.
  if (std::optional<unsigned> loop = placeOf(statement).lanesLoop)
    if (states[*loop].span < lanes &&
        !digitsOf(statement.op->getResult(0))
             .contains(nest.loops[*loop].digit.digit))
      after = arith::SelectOp::create(b, access.liveLanes(states[*loop].span),
                                      after, before);
  write(statement, after);
}

Value Emitter::stepOf(const Loop &loop) {
  const LoopState &state = states[loop.number];
  return state.variable ? state.variable : access.index(state.step);
}

Value Emitter::carry(const Statement &statement, Value now) {
  Value before = read(statement);
  write(statement, now);
  Value first = firstSteps.lookup(statement.steps);
  Value isFirst = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                        stepOf(*statement.steps),
                                        first ? first : access.index(0));
  return arith::SelectOp::create(
      b, isFirst, isa<VectorType>(before.getType()) ? access.spread(now) : now,
      before);
}

Value Emitter::stretch(const Statement &statement) {
  Type element = elementType(statement.op->getResult(0));
  if (!statement.steps)
    return scalars.constant(b.getFloatAttr(element, 1));
  const Loop &loop = *statement.steps;
  Value points = access.index(states[loop.number].span);
  if (cast<StretchOp>(statement.op).getRunning())
    points = arith::AddIOp::create(
        b, points,
        arith::MulIOp::create(b, stepOf(loop), access.index(loop.stride)));
  auto extent = static_cast<double>(nest.axes[loop.digit.digit.axis].extent);
  Value count = arith::IndexCastOp::create(b, b.getI64Type(), points);
  return arith::DivFOp::create(
      b, scalars.constant(b.getFloatAttr(element, extent)),
      arith::SIToFPOp::create(b, element, count));
}

Value Emitter::combine(const Statement &statement) {
  const Buffer &buffer = *statement.buffer;
  auto type = VectorType::get(lanes, storageType(buffer.element));
  SmallVector<Value> parts;
  for (int64_t first = 0; first < buffer.shape.back(); first += lanes) {
    Value at = access.offset({statement.address + first});
    parts.push_back(scalars.fromStorage(
        buffer.element,
        vector::LoadOp::create(b, type, memories.at(&buffer), at)));
  }
  for (size_t i = 0; i + 1 < parts.size(); i += 2)
    parts.push_back(joinParts(scalars, statement, parts[i], parts[i + 1]));
  Value total = parts.back();
  for (int64_t half = lanes / 2; half > 0; half /= 2) {
    SmallVector<int64_t> order;
    for (int64_t lane = 0; lane < lanes; ++lane)
      order.push_back(lane ^ half);
    total = joinParts(scalars, statement, total,
                      vector::ShuffleOp::create(b, total, total, order));
  }
  return vector::ExtractOp::create(b, total, 0);
}

Value Emitter::addDot(const Statement &call, Value sums) {
  DotForm form = dots.forms.lookup_or(&call, DotForm::Bytes);
  if (form == DotForm::Bytes)
    return {};
  SmallVector<Value, 3> words = operandsOf(call);
  for (Value &word : words)
    word = access.spread(word);
  return addDots(b, form, call.op, words, sums);
}

SmallVector<Value, 3> Emitter::operandsOf(const Statement &statement) const {
  SmallVector<Value, 3> operands;
  for (const Statement *operand : statement.operands) {
    Instance instance = instanceOf(*operand);
    auto block = llvm::find_if(llvm::reverse(emitted), [&](auto &done) {
      return done.contains(instance);
    });
    operands.push_back(block->at(instance));
  }
  return operands;
}

Value Emitter::emit(const Statement &statement) {
  SmallVector<Value, 3> operands = operandsOf(statement);
  Operation *op = statement.op;
  Type element = elementType(op->getResult(0));
  switch (statement.kind) {
  case Kind::Compute:
    if (auto constant = dyn_cast<ConstantOp>(op))
      return scalars.constant(constant.getValue());
    if (isa<StretchOp>(op))
      return stretch(statement);
    if (isa<IndexOp>(op))
      return access.position(placeOf(statement), computeType(element));
    // A sum takes the words themselves, and then leaves this value unused.
    if (dots.forms.lookup_or(&statement, DotForm::Bytes) != DotForm::Bytes)
      return addDot(statement,
                    access.spread(scalars.constant(b.getI32IntegerAttr(0))));
    if (placeOf(statement).lanesLoop)
      for (Value &operand : operands)
        operand = access.spread(operand);
    return scalars.pointwise(op, operands);
  case Kind::Load:
    for (const Prefetch &fetch : fetches)
      if (fetch.access == &statement && fetch.home->isFlat())
        prefetch(fetch);
    return scalars.fromStorage(
        element,
        access.load(tensorOf(statement), placeOf(statement, operands)));
  case Kind::Store:
    access.store(scalars.toStorage(element, operands[0]), tensorOf(statement),
                 placeOf(statement));
    return {};
  case Kind::Read:
    if (dots.halved.contains(statement.buffer)) {
      Value sums = read(statement);
      Value joined = joinHalves(b, access.spread(sums));
      return isa<VectorType>(sums.getType())
                 ? joined
                 : vector::ExtractOp::create(b, joined, 0);
    }
    return roundRead(b, scalars, statement, read(statement));
  case Kind::Write:
    write(statement, operands[0]);
    return {};
  case Kind::Clear:
    clear(statement);
    return {};
  case Kind::Accumulate:
  case Kind::Repair:
    accumulate(statement, operands);
    return {};
  case Kind::Carry:
    return carry(statement, operands[0]);
  case Kind::Combine:
    return combine(statement);
  }
  llvm_unreachable("unknown statement");
}

/// The tensor of a load or a store.
Value Emitter::tensorOf(const Statement &statement) {
  auto load = dyn_cast<LoadOp>(statement.op);
  return function.getArgument(
      load ? cast<BlockArgument>(load.getSource()).getArgNumber()
           : function.getNumArguments() - 4);
}

void Emitter::prefetch(const Prefetch &fetch) {
  for (int64_t first = 0; first < fetch.elements;
       first += kAlignment / fetch.access->bytes())
    memref::PrefetchOp::create(b, tensorOf(*fetch.access),
                               access.offset({fetch.address + first}),
                               /*isWrite=*/fetch.access->kind == Kind::Store,
                               /*localityHint=*/2, /*isDataCache=*/true);
}

void Emitter::emitBody(const Loop &loop, Tasks tasks) {
  for (const Buffer *buffer : loop.buffers) {
    Value memory = allocate(*buffer);
    memories[buffer] = memory;
  }
  for (Item item : loop.body) {
    if (++statementCount > kMostStatements)
      return;
    if (auto *inner = dyn_cast<Loop *>(item)) {
      emitLoop(*inner, tasks);
      continue;
    }
    const Statement &statement = *cast<Statement *>(item);
    Instance instance = instanceOf(statement);
    if (!emitted.back().contains(instance))
      emitted.back()[instance] = emit(statement);
  }
}

void Emitter::emitBlock(const Loop &loop, LoopState state, Tasks tasks) {
  states[loop.number] = state;
  emitted.emplace_back();
  access.enter();
  for (const Prefetch &fetch : fetches)
    if (fetch.home == &loop)
      prefetch(fetch);
  emitBody(loop, tasks);
  access.leave();
  emitted.pop_back();
}

void Emitter::emitCores(const Loop &loop, int64_t whole, int64_t tail,
                        Tasks tasks) {
  Value each = access.index(tasksInside(nest, loop));
  Value first = arith::DivUIOp::create(b, tasks.begin, each);
  Value last = arith::CeilDivUIOp::create(b, tasks.end, each);
  if (loop.live) {
    first = arith::MaxSIOp::create(b, first, evaluate(loop.live->begin));
    last = arith::MaxSIOp::create(
        b, first, arith::MinSIOp::create(b, last, evaluate(loop.live->end)));
  }
  auto within = [&](Value step) {
    Value skipped = arith::MulIOp::create(b, step, each);
    Value begin = arith::SubIOp::create(b, tasks.begin, skipped);
    begin = arith::MaxSIOp::create(b, begin, access.index(0));
    return Tasks{begin, arith::SubIOp::create(b, tasks.end, skipped)};
  };
  Value count = access.index(whole);
  OpBuilder::InsertionGuard guard(b);
  auto steps = scf::ForOp::create(
      b, first, arith::MinUIOp::create(b, last, count), access.index(1));
  b.setInsertionPointToStart(steps.getBody());
  Value step = steps.getInductionVar();
  if (whole)
    emitBlock(loop, {step, 0, loop.stride}, within(step));
  if (!tail)
    return;

  b.setInsertionPointAfter(steps);
  Value reached =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ule, first, count);
  Value needed =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ult, count, last);
  auto branch = scf::IfOp::create(b, arith::AndIOp::create(b, reached, needed));
  b.setInsertionPointToStart(branch.thenBlock());
  emitBlock(loop, {Value(), whole, tail}, within(count));
}

Value Emitter::evaluate(const Bound &bound) {
  Value value = bound.parts.empty() ? access.offset({bound.value}) : Value();
  for (const Bound &part : bound.parts) {
    Value next = evaluate(part);
    if (value && bound.isLeast)
      next = arith::MinSIOp::create(b, value, next);
    else if (value)
      next = arith::MaxSIOp::create(b, value, next);
    value = next;
  }
  return value;
}

void Emitter::emitNarrowed(const Loop &loop, const StepRange &live,
                           int64_t whole, int64_t tail, Tasks tasks) {
  Value begin =
      arith::MaxSIOp::create(b, evaluate(live.begin), access.index(0));
  Value end = evaluate(live.end), count = access.index(whole);
  firstSteps[&loop] = begin;
  if (whole) {
    OpBuilder::InsertionGuard guard(b);
    auto steps = scf::ForOp::create(
        b, begin, arith::MinSIOp::create(b, end, count), access.index(1));
    b.setInsertionPointToStart(steps.getBody());
    emitBlock(loop, {steps.getInductionVar(), 0, loop.stride}, tasks);
  }
  if (!tail)
    return;
  Value reached =
      arith::CmpIOp::create(b, arith::CmpIPredicate::sle, begin, count);
  Value needed =
      arith::CmpIOp::create(b, arith::CmpIPredicate::slt, count, end);
  auto branch = scf::IfOp::create(b, arith::AndIOp::create(b, reached, needed));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  emitBlock(loop, {Value(), whole, tail}, tasks);
}

void Emitter::emitLoop(const Loop &loop, Tasks tasks) {
  int64_t points = loop.earlier ? states[loop.earlier->number].span
                                : nest.axes[loop.digit.digit.axis].extent;
  if (loop.isFlat()) {
    int64_t width = loop.is(Mapping::Lanes) ? lanes : 1;
    for (int64_t step = 0;
         step * loop.stride < points && statementCount <= kMostStatements;
         step += width) {
      states[loop.number] = {
          Value(), step,
          std::min(width * loop.stride, points - step * loop.stride),
          llvm::divideCeilSigned(points, loop.stride)};
      emitBody(loop, tasks);
    }
    return;
  }

  int64_t whole = points / loop.stride, tail = points % loop.stride;
  if (loop.is(Mapping::Cores))
    return emitCores(loop, whole, tail, tasks);
  if (loop.live)
    return emitNarrowed(loop, *loop.live, whole, tail, tasks);
  if (whole == 1) {
    emitBlock(loop, {Value(), 0, loop.stride}, tasks);
  } else if (whole) {
    OpBuilder::InsertionGuard guard(b);
    auto steps = scf::ForOp::create(b, access.index(0), access.index(whole),
                                    access.index(1));
    b.setInsertionPointToStart(steps.getBody());
    emitBlock(loop, {steps.getInductionVar(), 0, loop.stride}, tasks);
  }
  if (tail)
    emitBlock(loop, {Value(), whole, tail}, tasks);
}

LogicalResult Emitter::run() {
  for (const RunTimeScalar &scalar : nest.scalars) {
    Value given = memref::LoadOp::create(b, function.getArgument(scalar.input),
                                         access.index(0));
    Value value = arith::IndexCastOp::create(b, b.getIndexType(), given);
    value = arith::MaxSIOp::create(b, value, access.index(scalar.least));
    access.defineScalar(
        arith::MinSIOp::create(b, value, access.index(scalar.most)));
  }
  auto bounds = function.getArguments().take_back(2);
  emitBlock(nest.root(), {}, {bounds[0], bounds[1]});
  func::ReturnOp::create(b);
  return success(statementCount <= kMostStatements);
}

/// Work outside the innermost cores loop is repeated by each call, so a thread
/// should take all the tasks that share it.
static int64_t grainOf(const LoopNest &nest, int64_t tasks, int64_t cores) {
  constexpr int64_t kTurnsPerCore = 8;
  int64_t share = llvm::divideCeilSigned(tasks, cores), group = 1;
  for (const Buffer &buffer : nest.buffers)
    if (!buffer.home->parent || buffer.home->is(Mapping::Cores))
      group = std::max(group, tasksInside(nest, *buffer.home));
  return std::min(share,
                  group * std::max<int64_t>(1, share / kTurnsPerCore / group));
}

FailureOr<CpuKernel> luminal::lowerKernelToVector(OpBuilder &builder,
                                                  KernelOp kernel,
                                                  StringRef name,
                                                  const Target &target) {
  LoopNest nest;
  if (failed(nest.build(kernel, target.lanes())))
    return nest.culprit->emitOpError(nest.problem);
  builder.getContext()
      ->loadDialect<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect,
                    math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                    vector::VectorDialect>();

  SmallVector<Type> types(kernel.getBody()->getArgumentTypes());
  types.push_back(kernel.getType());
  for (Type &type : types) {
    auto tensor = cast<RankedTensorType>(type);
    type = flatMemory(tensor.getNumElements(), tensor.getElementType());
  }
  size_t scratch = types.size();
  types.append({flatMemory(0, builder.getI8Type()), builder.getIndexType(),
                builder.getIndexType()});
  auto function = func::FuncOp::create(builder, kernel.getLoc(), name,
                                       builder.getFunctionType(types, {}));
  function.addEntryBlock();

  Emitter emitter(nest, function, target);
  if (failed(emitter.run())) {
    function.erase();
    return kernel.emitOpError("unrolls to more than ")
           << kMostStatements << " statements";
  }
  types[scratch] = flatMemory(emitter.getScratchBytes(), builder.getI8Type());
  function.getArgument(scratch).setType(types[scratch]);
  function.setFunctionType(builder.getFunctionType(types, {}));

  int64_t tasks = tasksInside(nest, nest.root());
  return CpuKernel{function, tasks, grainOf(nest, tasks, target.cores),
                   emitter.getScratchBytes()};
}
