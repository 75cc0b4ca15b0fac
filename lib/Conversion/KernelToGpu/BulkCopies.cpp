#include "BulkCopies.h"

#include "Luminal/LoopNest/Copies.h"
#include "Luminal/LoopNest/Fragments.h"
#include "Nvidia.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::luminal;
using ::luminal::runtime::TensorMap;

/// The columns that one copy fetches.
static int64_t widthOf(const Buffer &tile) {
  return tile.panel ? tile.panel : tile.shape[1];
}

std::vector<TensorMap> mlir::luminal::describeTensors(const LoopNest &nest) {
  std::vector<TensorMap> maps;
  for (const Buffer &tile : nest.buffers) {
    std::optional<BulkSource> source =
        tile.isBulk ? findBulkSource(nest, tile) : std::nullopt;
    if (!source)
      continue;
    int64_t bytes = elementBytes(tile.element);
    TensorMap &map = maps.emplace_back();
    map.operand = cast<BlockArgument>(cast<LoadOp>(tile.source->op).getSource())
                      .getArgNumber();
    map.offset = source->offset * bytes;
    map.elementBytes = bytes;
    map.swizzleBytes = tile.panel * bytes;
    auto add = [&](int64_t size, int64_t stride, int64_t side) {
      if (!map.sizes.empty())
        map.strides.push_back(stride * bytes);
      map.sizes.push_back(size);
      map.box.push_back(side);
    };
    add(nest.axes[source->columns->digit.digit.axis].extent, 1, widthOf(tile));
    add(nest.axes[source->rows->digit.digit.axis].extent, source->rowStride,
        tile.shape[0]);
    if (source->planeStride)
      add(source->planes, source->planeStride, 1);
  }
  return maps;
}

static bool isOnMatrixUnit(const Statement &read) {
  const Loop *loop = read.home;
  while (loop->isFlat() && !loop->is(Mapping::Matrix))
    loop = loop->parent;
  return loop->is(Mapping::Matrix);
}

/// The ring of `tile` alone.
static Ring ringOf(const LoopNest &nest, const Buffer &tile) {
  llvm::SmallDenseSet<Item> readers;
  for (const Statement &statement : nest.statements)
    if (statement.buffer == &tile && statement.kind == Statement::Kind::Read)
      readers.insert(itemOf(statement, *tile.home));
  auto items = llvm::filter_to_vector(
      tile.home->body, [&](Item item) { return readers.contains(item); });
  return {tile.home, items.front(), items.back(), tile.stages};
}

BulkCopies::BulkCopies(GpuEmission &state)
    : b(state.b), state(state), positions(state.positions) {
  unsigned argument = cast<BlockArgument>(state.result).getArgNumber();
  int64_t count = 0;
  for (const Buffer &tile : state.nest.buffers) {
    if (!tile.isBulk)
      continue;
    maps[&tile] = state.function.getArgument(++argument);
    Ring own = ringOf(state.nest, tile);
    auto ring = llvm::find_if(rings, [&](const Ring &other) {
      return other.first == own.first && other.last == own.last &&
             other.stages == own.stages;
    });
    if (ring == rings.end()) {
      own.barriers = count;
      count += 2 * own.stages;
      ring = rings.insert(ring, own);
    }
    ring->tiles.push_back(&tile);
  }
  if (count)
    barriers = state.sharedMemory(count, b.getI64Type());
}

void BulkCopies::shareRegisters(bool isProducer) {
  RegisterShares shares =
      mlir::luminal::shareRegisters(state.nest, state.threads, state.gpu);
  if (shares.ofConsumer > shares.atLaunch)
    nvidia::setRegisters(b, state.function,
                         isProducer ? shares.ofProducer : shares.ofConsumer,
                         !isProducer);
}

void BulkCopies::specialise(function_ref<void(bool)> walk) {
  const Threads &threads = state.threads;
  Value subgroup = arith::IndexCastUIOp::create(
      b, b.getI32Type(), gpu::SubgroupIdOp::create(b, IntegerAttr()));
  auto compare = [&](arith::CmpIPredicate predicate) -> Value {
    return arith::CmpIOp::create(b, predicate, subgroup,
                                 positions.constant(threads.subgroups()));
  };
  auto inOneThread = [&](function_ref<void()> emit) {
    state.when(compare(arith::CmpIPredicate::eq),
               [&] { state.when(nvidia::elect(b), emit); });
  };
  inOneThread([&] {
    for (const Ring &ring : rings)
      for (int64_t stage = 0; stage < ring.stages; ++stage)
        for (bool isFull : {true, false})
          nvidia::initBarrier(
              b, barrierOf(ring, stage, isFull),
              positions.constant(isFull ? 1 : threads.subgroups()));
    nvidia::publishBarriers(b);
  });
  gpu::BarrierOp::create(b);

  // Code after this branch would keep ptxas from using uniform registers.
  auto roles = scf::IfOp::create(b, compare(arith::CmpIPredicate::uge),
                                 /*withElseRegion=*/true);
  for (bool isProducer : {true, false}) {
    b.setInsertionPointToStart(isProducer ? roles.thenBlock()
                                          : roles.elseBlock());
    shareRegisters(isProducer);
    for (Ring &ring : rings)
      ring.count = positions.constant(0);
    if (isProducer)
      state.inScope(nullptr, [&] { inOneThread([&] { walk(true); }); });
    else
      walk(false);
  }
}

Index BulkCopies::stageOf(const Ring &ring, Value count) {
  return positions.name(
      b.createOrFold<arith::RemUIOp>(count, positions.constant(ring.stages)),
      ring.stages);
}

Value BulkCopies::barrierOf(const Ring &ring, const Index &stage, bool isFull) {
  return state.memory.pointer(barriers,
                              stage * 2 + (ring.barriers + (isFull ? 0 : 1)));
}

/// Waits until the next stage is empty, or full, and selects it. The parity 1
/// passes at once on a new barrier.
Index BulkCopies::advance(Ring &ring, bool isProducer) {
  Value one = positions.constant(1);
  Value lap = b.createOrFold<arith::DivUIOp>(ring.count,
                                             positions.constant(ring.stages));
  Value parity = b.createOrFold<arith::AndIOp>(lap, one);
  Index stage = stageOf(ring, ring.count);
  nvidia::awaitPhase(b, barrierOf(ring, stage, !isProducer),
                     isProducer ? b.createOrFold<arith::XOrIOp>(parity, one)
                                : parity);
  for (const Buffer *tile : ring.tiles)
    state.memory.layouts[state.tiles.at(tile)].stage = stage;
  ring.count = b.createOrFold<arith::AddIOp>(ring.count, one);
  return stage;
}

void BulkCopies::fetch(const Buffer &tile, Value barrier) {
  std::optional<BulkSource> source = findBulkSource(state.nest, tile);
  if (!source)
    return;
  positions[*source->rows].step = 0;
  for (int64_t column = 0; column < tile.shape[1]; column += widthOf(tile)) {
    positions[*source->columns].step = column;
    SmallVector<Value> corner;
    for (const Loop *loop : {source->columns, source->rows})
      corner.push_back(positions.evaluate(positions.position(loop)));
    if (source->planeStride)
      corner.push_back(positions.evaluate(positions.at(source->plane)));
    nvidia::startBulkCopy(b,
                          state.memory.pointer(state.tiles.at(&tile), column),
                          maps.at(&tile), corner, barrier);
  }
}

void BulkCopies::fill(Ring &ring) {
  Value full = barrierOf(ring, advance(ring, /*isProducer=*/true), true);
  int64_t bytes = 0;
  for (const Buffer *tile : ring.tiles)
    bytes += tile->size() * elementBytes(tile->element);
  nvidia::arrive(b, full, positions.constant(bytes));
  for (const Buffer *tile : ring.tiles)
    fetch(*tile, full);
}

void BulkCopies::acquire(Ring &ring) { advance(ring, /*isProducer=*/false); }

void BulkCopies::release(const Ring &ring, int64_t age, Value since) {
  // A lane's own reads must end before the copy engine writes there again. The
  // wait for a group's products has seen to theirs.
  if (!llvm::all_of(state.nest.statements, [&](const Statement &read) {
        return read.kind != Statement::Kind::Read ||
               !llvm::is_contained(ring.tiles, read.buffer) ||
               (state.nest.groupMatrix && isOnMatrixUnit(read));
      })) {
    nvidia::publishShared(b);
    nvidia::syncSubgroup(b);
  }
  Value count =
      b.createOrFold<arith::SubIOp>(ring.count, positions.constant(age));
  Value guard = positions.isBelow(state.threads.lane(), 1);
  if (since)
    guard =
        positions.both(guard, arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                                    count, since));
  Value turn = b.createOrFold<arith::SubIOp>(count, positions.constant(1));
  Value empty = barrierOf(ring, stageOf(ring, turn), false);
  state.when(guard, [&] { nvidia::arrive(b, empty); });
}
