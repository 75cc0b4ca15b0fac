// A thread's steps of the flat loops are laid out in a row.

#include "Walk.h"

#include "Luminal/LoopNest/Copies.h"
#include "Luminal/LoopNest/Fragments.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

GpuWalk::GpuWalk(GpuEmission &state)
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
GpuWalk::Instance GpuWalk::instanceOf(const Statement &statement) const {
  Instance instance{&statement, {}};
  for (const Loop *loop = statement.home; loop->parent; loop = loop->parent)
    if (statement.variesAlong(*loop))
      instance.second.push_back(positions[*loop].slot /
                                (loop->below > 1 ? loop->run : 1));
  return instance;
}

void GpuWalk::emitStatement(const Statement &statement) {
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

void GpuWalk::produce(const Loop &loop) {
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

void GpuWalk::emitItem(Item item) {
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

void GpuWalk::emitBody(const Loop &loop) {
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

void GpuWalk::inScope(Operation *op, function_ref<void()> emit) {
  emitted.emplace_back();
  state.inScope(op, emit);
  emitted.pop_back();
}

/// The values that one step of `loop` leaves for the next.
SmallVector<Value *> GpuWalk::stateOf(const Loop &loop) {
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

void GpuWalk::emitFor(const Loop &loop, Value begin, Value end, int64_t step,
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

void GpuWalk::emitFlat(const Loop &loop) {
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

void GpuWalk::emitProducts(const Loop &depth) {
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

void GpuWalk::emitLoop(const Loop &loop) {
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
  // The counts of bulk copies could not leave a branch.
  if (!loop.live || !bulk.rings.empty())
    return emitBody(loop);
  auto isBefore = [&](const Bound &bound, arith::CmpIPredicate predicate) {
    return arith::CmpIOp::create(b, predicate, step,
                                 evaluate(bound, loop.steps));
  };
  Value isReached = isBefore(loop.live->begin, arith::CmpIPredicate::sge);
  auto branch = scf::IfOp::create(
      b, positions.both(isReached,
                        isBefore(loop.live->end, arith::CmpIPredicate::slt)));
  b.setInsertionPointToStart(branch.thenBlock());
  inScope(branch, [&] { emitBody(loop); });
  b.setInsertionPointAfter(branch);
}

int64_t mlir::luminal::countGroups(const LoopNest &nest) {
  int64_t groups = 1;
  for (const Loop *loop : nest.coreLoops())
    groups *= loop->steps;
  return groups;
}

void GpuWalk::emitGroups(ArrayRef<int64_t> grid) {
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
        return loop.is(Mapping::Serial) && loop.live &&
               loop.live->begin == Bound{0};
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
    for (auto [i, scalar] : llvm::enumerate(nest.scalars)) {
      Value value =
          state.memory.load(state.function.getArgument(scalar.input), 0, 1);
      value =
          arith::MaxSIOp::create(b, value, positions.constant(scalar.least));
      value = arith::MinSIOp::create(b, value, positions.constant(scalar.most));
      positions.define(LoopNest::kFirstScalar + i, value, scalar.most + 1);
    }
    if (groups > launched)
      emitFor(nest.root(), first ? first : positions.constant(0),
              positions.constant(groups), launched, emitGroup);
    else
      emitGroup(first);
  });
}

LogicalResult GpuWalk::run(ArrayRef<int64_t> grid) {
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
