// Walks a loop nest and emits one thread's code. A thread's steps of the flat
// loops are laid out in a row. Serial loops have the same bounds throughout a
// workgroup, so all its threads reach each barrier together. Their short last
// step is emitted apart where it is known, so that no hot loop tests for it.

#include "Walk.h"

#include "BulkCopies.h"
#include "Fragments.h"
#include "Luminal/LoopNest/Copies.h"
#include "Luminal/LoopNest/Fragments.h"
#include "ThreadCopies.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

class Emitter {
public:
  explicit Emitter(GpuEmission &state);

  LogicalResult run(ArrayRef<int64_t> grid);

private:
  using Instance = std::pair<const Statement *, SmallVector<int64_t, 4>>;

  Instance instanceOf(const Statement &statement) const;
  void emitStatement(const Statement &statement);
  void produce(const Loop &loop);
  void emitItem(Item item);
  void emitBody(const Loop &loop);
  void inScope(Operation *op, function_ref<void()> emit);
  SmallVector<Value *> stateOf(const Loop &loop);
  void emitFor(const Loop &loop, Value begin, Value end, int64_t step,
               function_ref<void(Value)> emit);
  void emitSteps(const Loop &loop, const Index &first, int64_t count);
  void emitRuns(const Loop &loop, Value begin, Value end, int64_t runs,
                int64_t count);
  Value evaluate(const Bound &bound, int64_t most);
  void emitAroundClear(const Loop &loop, const StepRange &clear, Value begin,
                       Value end);
  const Loop *overlappedProductOf(const Loop &loop) const;
  void inPipeline(const Loop &loop, Value begin, Value end,
                  function_ref<void()> emit);
  void emitSerial(const Loop &loop);
  void emitFlat(const Loop &loop);
  void emitProducts(const Loop &depth);
  void emitLoop(const Loop &loop);
  void emitGroups(ArrayRef<int64_t> grid);

  GpuEmission &state;
  const LoopNest &nest;
  const Threads &threads;
  ImplicitLocOpBuilder &b;
  Positions &positions;
  GpuStatements statements;
  GpuFragments fragments;
  BulkCopies bulk;
  /// Whether this is the thread that only starts bulk copies.
  bool isProducer = false;
  /// The tiles in registers that each loop changes and leaves behind.
  DenseMap<const Loop *, llvm::SmallSetVector<const Buffer *, 4>> carried;
  /// The items that fill a tile asynchronously, and their writes.
  DenseMap<Item, const Statement *> copies;
  std::map<const Loop *, CopyPipeline> pipelines;
  /// In a loop whose products overlap, the count of each ring before it.
  DenseMap<const Ring *, Value> entered;
  /// The tests whose results are known in the current steps.
  DenseMap<const Statement *, bool> decided;
  /// For each open scope, the statements that it has emitted.
  std::vector<std::map<Instance, Value>> emitted;
  /// The workgroup's number.
  Value group;
  int64_t statementCount = 0;
};

} // namespace

Emitter::Emitter(GpuEmission &state)
    : state(state), nest(state.nest), threads(state.threads), b(state.b),
      positions(state.positions), statements(state),
      fragments(state, statements), bulk(state) {
  for (const Statement &statement : nest.statements) {
    const Buffer *buffer = statement.buffer;
    if (!buffer || statement.kind == Kind::Read ||
        statement.kind == Kind::Combine)
      continue;
    if (buffer->source)
      copies[itemOf(statement, *buffer->home)] = &statement;
    if (GpuStatements::isInRegisters(*buffer))
      for (const Loop *loop = statement.home; loop != buffer->home;
           loop = loop->parent)
        carried[loop].insert(buffer);
  }
}

static bool liesIn(const Loop *inner, const Loop &loop) {
  while (inner->depth > loop.depth)
    inner = inner->parent;
  return inner == &loop;
}

/// A statement is emitted once for all slots that it does not vary along.
Emitter::Instance Emitter::instanceOf(const Statement &statement) const {
  Instance instance{&statement, {}};
  for (const Loop *loop = statement.home; loop->parent; loop = loop->parent)
    if (statement.variesAlong(*loop))
      instance.second.push_back(positions[*loop].slot /
                                (loop->below > 1 ? loop->run : 1));
  return instance;
}

void Emitter::emitStatement(const Statement &statement) {
  Instance instance = instanceOf(statement);
  if (emitted.back().contains(instance))
    return;
  if (auto known = decided.find(&statement); known != decided.end()) {
    emitted.back()[instance] = positions.constant(known->second, b.getI1Type());
    return;
  }
  SmallVector<Value, 3> operands;
  for (const Statement *operand : statement.operands) {
    Instance needed = instanceOf(*operand);
    auto scope = llvm::find_if(llvm::reverse(emitted), [&](auto &done) {
      return done.contains(needed);
    });
    operands.push_back(scope->at(needed));
  }
  emitted.back()[instance] = statements.emit(statement, operands);
}

void Emitter::produce(const Loop &loop) {
  for (Item item : loop.body) {
    for (Ring &ring : bulk.rings)
      if (ring.first == item)
        bulk.fill(ring);
    if (auto *inner = dyn_cast<Loop *>(item))
      if (llvm::any_of(bulk.rings,
                       [&](Ring &ring) { return liesIn(ring.home, *inner); }))
        emitLoop(*inner);
  }
}

void Emitter::emitItem(Item item) {
  for (Ring &ring : bulk.rings)
    if (ring.first == item)
      bulk.acquire(ring);
  if (auto *inner = dyn_cast<Loop *>(item))
    emitLoop(*inner);
  else
    emitStatement(*cast<Statement *>(item));
  // A product that still runs keeps its stage until the next step.
  for (Ring &ring : bulk.rings)
    if (ring.last == item)
      bulk.release(ring, entered.contains(&ring), entered.lookup(&ring));
}

void Emitter::emitBody(const Loop &loop) {
  if (isProducer)
    return produce(loop);
  for (const Buffer *buffer : loop.buffers)
    statements.declare(*buffer);
  if (auto pipeline = pipelines.find(&loop); pipeline != pipelines.end()) {
    if (!prefetchedProductOf(nest, loop))
      pipeline->second.await();
    pipeline->second.refill();
  }
  bool isCopying = false;
  for (Item item : loop.body) {
    if (++statementCount > kMostStatements)
      return;
    if (llvm::is_contained(loop.barriers, item)) {
      if (std::exchange(isCopying, false))
        nvidia::awaitCopies(b, 0);
      state.barrier();
    }
    const Statement *copy = copies.lookup(item);
    if (!copy) {
      emitItem(item);
    } else if (!copy->buffer->isBulk && !copy->buffer->isAhead()) {
      startCopy(state, *copy);
      nvidia::commitCopies(b);
      isCopying = true;
    }
  }
}

void Emitter::inScope(Operation *op, function_ref<void()> emit) {
  emitted.emplace_back();
  state.inScope(op, emit);
  emitted.pop_back();
}

/// The values that one step of `loop` leaves for the next.
SmallVector<Value *> Emitter::stateOf(const Loop &loop) {
  SmallVector<Value *> values;
  for (Ring &ring : bulk.rings)
    if (liesIn(ring.home, loop))
      values.push_back(&ring.count);
  if (isProducer)
    return values;
  for (const Buffer *buffer : carried[&loop])
    llvm::append_range(
        values, llvm::make_pointer_range(statements.registersOf(*buffer)));
  if (prefetchedProductOf(nest, loop))
    llvm::append_range(values, llvm::make_pointer_range(fragments.ahead));
  return values;
}

void Emitter::emitFor(const Loop &loop, Value begin, Value end, int64_t step,
                      function_ref<void(Value)> emit) {
  auto current = [&] {
    return llvm::map_to_vector(stateOf(loop), [](Value *at) { return *at; });
  };
  auto adopt = [&](ValueRange values) {
    for (auto [at, value] : llvm::zip_equal(stateOf(loop), values))
      *at = value;
  };
  auto steps =
      scf::ForOp::create(b, begin, end, positions.constant(step), current(),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(steps.getBody());
  adopt(steps.getRegionIterArgs());
  inScope(steps, [&] { emit(steps.getInductionVar()); });
  scf::YieldOp::create(b, current());
  b.setInsertionPointAfter(steps);
  adopt(steps.getResults());
}

void Emitter::emitSteps(const Loop &loop, const Index &first, int64_t count) {
  for (int64_t slot = 0; slot < count; ++slot) {
    positions[loop] = {first + slot, slot};
    emitBody(loop);
  }
}

/// `count` steps of each run from `begin` up to `end`, which lie below `runs`.
void Emitter::emitRuns(const Loop &loop, Value begin, Value end, int64_t runs,
                       int64_t count) {
  emitFor(loop, begin, end, 1, [&](Value counter) {
    emitSteps(loop, positions.define(loop.number, counter, runs) * loop.run,
              count);
  });
}

Value Emitter::evaluate(const Bound &bound, int64_t most) {
  Value value = bound.parts.empty()
                    ? positions.clamp(positions.at(bound.value), 0, most)
                    : Value();
  for (const Bound &part : bound.parts) {
    Value next = evaluate(part, most);
    if (value && bound.isLeast)
      next = arith::MinSIOp::create(b, value, next);
    else if (value)
      next = arith::MaxSIOp::create(b, value, next);
    value = next;
  }
  return value;
}

/// The whole steps in which no mask hides anything get a loop of their own.
void Emitter::emitAroundClear(const Loop &loop, const StepRange &clear,
                              Value begin, Value end) {
  int64_t extent = nest.axes[loop.digit.digit.axis].extent;
  int64_t whole = loop.earlier ? loop.steps : extent / loop.stride;
  auto between = [&](Value low, const Bound &bound) -> Value {
    return arith::MaxSIOp::create(
        b, low, arith::MinSIOp::create(b, end, evaluate(bound, whole)));
  };
  if (clear.begin != Bound{0}) {
    Value first = between(begin, clear.begin);
    emitRuns(loop, std::exchange(begin, first), first, loop.steps, 1);
  }
  Value last = between(begin, clear.end);
  decided.insert_range(loop.decided);
  emitRuns(loop, begin, last, whole, 1);
  for (auto [test, result] : loop.decided)
    decided.erase(test);
  emitRuns(loop, last, end, loop.steps, 1);
}

/// The products that are left running at the end of each step of `loop`.
const Loop *Emitter::overlappedProductOf(const Loop &loop) const {
  const Loop *depth = onlyProductOf(loop);
  return nest.groupMatrix && depth && fragments.canOverlap(*depth) &&
                 llvm::all_of(loop.buffers, std::mem_fn(&Buffer::isBulk))
             ? depth
             : nullptr;
}

/// Emits the steps of `loop` between what starts its copies and products early
/// and what finishes them.
void Emitter::inPipeline(const Loop &loop, Value begin, Value end,
                         function_ref<void()> emit) {
  if (isProducer)
    return emit();
  if (llvm::any_of(loop.buffers, std::mem_fn(&Buffer::isAhead))) {
    CopyPipeline &pipeline =
        pipelines.try_emplace(&loop, state, loop, begin, end).first->second;
    if (const Loop *depth = prefetchedProductOf(nest, loop)) {
      pipeline.await();
      pipeline.select(0);
      inScope(nullptr, [&] { fragments.prefetch(*depth); });
    }
  }
  const Loop *overlapped = overlappedProductOf(loop);
  auto own = llvm::make_filter_range(
      bulk.rings, [&](Ring &ring) { return ring.home == &loop; });
  if (overlapped) {
    fragments.pinSums(*overlapped);
    for (Ring &ring : own)
      entered[&ring] = ring.count;
  }
  emit();
  pipelines.erase(&loop);
  if (!overlapped)
    return;
  nvidia::awaitGroupProducts(b, 0);
  fragments.pinSums(*overlapped);
  for (Ring &ring : own)
    bulk.release(ring, 0, entered.at(&ring));
}

void Emitter::emitSerial(const Loop &loop) {
  int64_t span = loop.steps * loop.stride,
          extent = nest.axes[loop.digit.digit.axis].extent;
  Index points = positions.position(loop.earlier) * -1 + extent;
  if (points.range().low >= span)
    points = span;
  Value begin = positions.constant(0);
  Value end = positions.clamp(
      (points + (loop.stride - 1)).floorDiv(loop.stride), 0, loop.steps);
  if (loop.live) {
    begin = statements.firstSteps[&loop] =
        evaluate(loop.live->begin, loop.steps);
    end = arith::MinSIOp::create(b, end, evaluate(loop.live->end, loop.steps));
  }

  inPipeline(loop, begin, end, [&] {
    if (loop.clear && !isProducer)
      return emitAroundClear(loop, *loop.clear, begin, end);
    if (loop.live || !points.parts().empty()) {
      int64_t runs = llvm::divideCeilSigned(loop.steps, loop.run);
      Value run = positions.constant(loop.run),
            whole = b.createOrFold<arith::DivUIOp>(end, run);
      emitRuns(loop, begin, whole, runs, loop.run);
      // Only the run at the end of the axis can be short.
      if (int64_t rest = extent % loop.run) {
        Value last = arith::DivUIOp::create(
            b, arith::AddIOp::create(b, end, positions.constant(loop.run - 1)),
            run);
        emitRuns(loop, whole, last, runs, rest);
      }
      return;
    }
    int64_t count = std::max<int64_t>(0, points.constant());
    int64_t whole = count / (loop.stride * loop.run);
    int64_t rest =
        llvm::divideCeilSigned(count, loop.stride) - whole * loop.run;
    if (whole == 1)
      inScope(nullptr, [&] { emitSteps(loop, 0, loop.run); });
    else if (whole)
      emitRuns(loop, begin, positions.constant(whole), whole, loop.run);
    if (rest)
      inScope(nullptr, [&] { emitSteps(loop, whole * loop.run, rest); });
  });
}

void Emitter::emitFlat(const Loop &loop) {
  // The outermost loop of a dealt tile counts for them all.
  if (loop.parent->is(Mapping::Dealt)) {
    int64_t slot = positions[*loop.parent].slot;
    positions[loop] = {threads.stepOf(loop, slot), slot};
    return emitBody(loop);
  }
  int64_t extent = nest.axes[loop.digit.digit.axis].extent;
  for (int64_t slot = 0; slot < loop.slots && statementCount <= kMostStatements;
       ++slot) {
    positions[loop] = {threads.stepOf(loop, slot), slot};
    // Runs stay whole, since they may be stored as vectors.
    if (slot % loop.run == 0 && !loop.isWhole && !loop.is(Mapping::Dealt) &&
        positions.position(&loop).range().low >= extent)
      return;
    emitBody(loop);
  }
}

void Emitter::emitProducts(const Loop &depth) {
  const Loop &around = *depth.parent;
  if (!nest.hasFragments) {
    statements.multiplyMatrices(depth);
  } else if (overlappedProductOf(around)) {
    fragments.startInGroups(depth);
    nvidia::awaitGroupProducts(b, 1);
  } else if (prefetchedProductOf(nest, around)) {
    fragments.multiplyPrefetched(depth, [&] {
      CopyPipeline &pipeline = pipelines.at(&around);
      pipeline.await();
      pipeline.select(pipeline.following());
      state.memory.forget();
    });
  } else {
    fragments.multiply(depth);
  }
}

void Emitter::emitLoop(const Loop &loop) {
  if (loop.is(Mapping::Matrix))
    return emitProducts(loop);
  if (loop.isFlat())
    return emitFlat(loop);
  if (loop.is(Mapping::Serial))
    return emitSerial(loop);
  int64_t inside = 1;
  for (const Loop *inner : nest.coreLoops())
    inside *= inner->depth > loop.depth ? inner->steps : 1;
  Value step =
      b.createOrFold<arith::DivUIOp>(group, positions.constant(inside));
  if (loop.parent->parent)
    step = arith::RemUIOp::create(b, step, positions.constant(loop.steps));
  positions[loop] = {positions.define(loop.number, step, loop.steps)};
  emitBody(loop);
}

int64_t mlir::luminal::countGroups(const LoopNest &nest) {
  int64_t groups = 1;
  for (const Loop *loop : nest.coreLoops())
    groups *= loop->steps;
  return groups;
}

void Emitter::emitGroups(ArrayRef<int64_t> grid) {
  Value first;
  auto narrow = [&](Value id) -> Value {
    return arith::IndexCastUIOp::create(b, b.getI32Type(), id);
  };
  for (auto dimension :
       {gpu::Dimension::z, gpu::Dimension::y, gpu::Dimension::x}) {
    int64_t count = grid[static_cast<size_t>(dimension)];
    if (count == 1)
      continue;
    Value id = narrow(gpu::BlockIdOp::create(b, dimension));
    first =
        first
            ? arith::AddIOp::create(
                  b, arith::MulIOp::create(b, first, positions.constant(count)),
                  id)
            : id;
  }
  int64_t groups = countGroups(nest), launched = llvm::product_of(grid);
  if (groups < launched) {
    Value isNeeded = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, first,
                                           positions.constant(groups));
    b.setInsertionPointToStart(scf::IfOp::create(b, isNeeded).thenBlock());
  }
  // Where a mask ends a loop early, the last workgroups have the most to do.
  bool isReversed =
      nest.hasFragments && llvm::any_of(nest.loops, [](const Loop &loop) {
        return loop.live && loop.live->begin == Bound{0};
      });
  auto emitGroup = [&](Value number) {
    group =
        isReversed && number
            ? arith::SubIOp::create(b, positions.constant(groups - 1), number)
            : number;
    emitBody(nest.root());
  };
  inScope(nullptr, [&] {
    if (threads.subgroupSize > 1)
      positions.define(Threads::kLane,
                       narrow(gpu::LaneIdOp::create(b, IntegerAttr())),
                       threads.subgroupSize);
    if (threads.subgroups() > 1)
      positions.define(Threads::kSubgroup,
                       narrow(gpu::SubgroupIdOp::create(b, IntegerAttr())),
                       threads.subgroups());
    if (groups > launched)
      emitFor(nest.root(), first ? first : positions.constant(0),
              positions.constant(groups), launched, emitGroup);
    else
      emitGroup(first);
  });
}

LogicalResult Emitter::run(ArrayRef<int64_t> grid) {
  if (bulk.rings.empty())
    emitGroups(grid);
  else
    inScope(nullptr, [&] {
      bulk.specialise([&](bool role) {
        isProducer = role;
        emitGroups(grid);
      });
    });
  return success(statementCount <= kMostStatements);
}

LogicalResult mlir::luminal::emitLoops(GpuEmission &state,
                                       ArrayRef<int64_t> grid) {
  return Emitter(state).run(grid);
}
