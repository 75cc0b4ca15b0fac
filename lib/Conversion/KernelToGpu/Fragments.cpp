// A block is 8 steps of a factor's own digit, which is one turn of a subgroup,
// by 8 of the reduced digit. Lane l holds its own step l / 4, at the reduced
// steps 2 * (l % 4) and the next. That is also how sums lie, so they can be the
// next product's left factor as they are.

#include "Fragments.h"

#include "Luminal/LoopNest/Fragments.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::luminal;

/// The reduced steps that are taken at a time: two blocks.
static constexpr int64_t kDepth = 16, kBlock = 8;

static int64_t turnsOf(const Loop &loop) { return loop.slots / loop.run; }

static int64_t strideOf(const Buffer &tile, Digit digit) {
  return tile.stride(
      llvm::find_if(tile.tile,
                    [&](TileDigit held) { return held.digit == digit; }) -
      tile.tile.begin());
}

GpuFragments::GpuFragments(GpuEmission &state, GpuStatements &statements)
    : b(state.b), state(state), positions(state.positions),
      statements(statements) {
  for (const Statement &step : state.nest.statements)
    if (step.kind == Statement::Kind::Accumulate && step.buffer->holdsMatrix)
      if (std::optional<MatrixLoops> loops = findMatrixLoops(step))
        products[step.home->parent->parent].push_back({*loops, step.buffer});
}

/// False if those steps lie beyond the extent.
bool GpuFragments::moveTo(const Loop &depth, int64_t step) {
  positions[depth] = {step, step};
  return positions.position(&depth).range().low <
         state.nest.axes[depth.digit.digit.axis].extent;
}

/// Those of the turns `row` and the next, in the order of the instructions.
SmallVector<Value *> GpuFragments::sumsOf(const Product &product, int64_t row) {
  MutableArrayRef<Value> all = statements.registersOf(*product.sums);
  int64_t down = strideOf(*product.sums, product.rows->digit.digit),
          right = strideOf(*product.sums, product.columns->digit.digit);
  SmallVector<Value *> sums;
  for (int64_t i = 0; i < 2 * product.columns->slots; ++i)
    sums.push_back(
        &all[(row + i / 2 % 2) * down + (i / 4 * 2 + i % 2) * right]);
  return sums;
}

/// A lane's part of a block: one word, or two of `f32`. The instruction for
/// those expects other reduced steps there, but the same of both factors.
void GpuFragments::appendPair(Type element, Value first, Value second,
                              SmallVectorImpl<Value> &words) {
  if (element.isF32())
    return words.append(
        {nvidia::roundToTf32(b, first), nvidia::roundToTf32(b, second)});
  Value pair = vector::FromElementsOp::create(
      b, VectorType::get(2, storageType(element)),
      {state.scalars.toStorage(element, first),
       state.scalars.toStorage(element, second)});
  words.push_back(vector::ExtractOp::create(
      b, vector::BitCastOp::create(b, VectorType::get(1, b.getI32Type()), pair),
      0));
}

/// The words of each turn's two blocks, with zeros beyond the extent.
SmallVector<Value> GpuFragments::takeRegisters(const Product &product,
                                               const Loop &depth) {
  const Buffer &tile = *product.left->buffer;
  int64_t first = positions[depth].slot;
  SmallVector<Value> words;
  for (int64_t turn = 0; turn < turnsOf(*product.rows); ++turn) {
    auto element = [&](int64_t step) {
      int64_t slot = step / kBlock * 2 + step % 2;
      Value value = statements.registersOf(
          tile)[turn * strideOf(tile, product.rows->digit.digit) +
                slot * strideOf(tile, depth.digit.digit)];
      Type type = elementType(product.left->op->getResult(0));
      if (type != tile.element)
        value = state.scalars.round(type, value);
      positions[depth].step = state.threads.laneAlong(0) * 2 + step;
      if (Value live = positions.isLive(depth))
        value = arith::SelectOp::create(
            b, live, value, state.scalars.constant(b.getZeroAttr(type)));
      return value;
    };
    for (int64_t step : {first, first + kBlock}) {
      Value even = element(step);
      appendPair(product.right->buffer->element, even, element(step + 1),
                 words);
    }
  }
  positions[depth].step = first;
  return words;
}

/// The same from shared memory, two turns at a time.
SmallVector<Value> GpuFragments::readShared(const Statement &read,
                                            const Loop &own, const Loop &depth,
                                            bool isLeft) {
  const Threads &threads = state.threads;
  Value tile = state.tiles.at(read.buffer);
  Type element = read.buffer->element;
  int64_t first = positions[depth].slot, turns = turnsOf(own);
  bool isAlongRows = read.address.stride(depth.number) == 1;
  auto at = [&](const Index &step, const Index &reduced) {
    positions[own].step = step;
    positions[depth].step = reduced + first;
    return positions.at(read.address);
  };
  SmallVector<Value> words;
  for (int64_t turn = 0; element.isF32() && turn < turns; ++turn) {
    for (int64_t block : {int64_t{0}, kBlock}) {
      auto load = [&](int64_t step) {
        return state.memory.load(
            tile,
            at(threads.startOf(own, turn) + threads.laneAlong(1),
               threads.laneAlong(0) * 2 + step),
            isAlongRows ? 2 : 1);
      };
      Value even = load(block);
      appendPair(element, even, load(block + 1), words);
    }
  }
  // The four blocks come in the order in which the product takes them, so that
  // their registers lie in a row.
  Index row = threads.lane().mod(kBlock),
        later = threads.lane().floorDiv(kBlock).mod(2),
        deeper = threads.lane().floorDiv(2 * kBlock);
  if (!isLeft)
    std::swap(later, deeper);
  for (int64_t turn = 0; !element.isF32() && turn < turns; turn += 2) {
    Index start = threads.startOf(own, turn);
    int64_t gap =
        threads.startOf(own, std::min(turn + 1, turns - 1)).constant() -
        start.constant();
    Index address = at(start + later * gap + (isAlongRows ? row : 0),
                       deeper * kBlock + (isAlongRows ? 0 : row));
    SmallVector<Value> blocks = nvidia::loadBlocks(
        b, state.memory.pointer(tile, address, kBlock), !isAlongRows);
    if (isLeft)
      std::swap(blocks[1], blocks[2]);
    words.append(blocks.begin(), blocks.begin() + (gap ? 4 : 2));
  }
  positions[depth].step = first;
  return words;
}

SmallVector<Value> GpuFragments::readFactors(const Loop &depth) {
  SmallVector<Value> words;
  for (const Product &product : productsOf(depth)) {
    words.append(product.left->buffer->isShared()
                     ? readShared(*product.left, *product.rows, depth, true)
                     : takeRegisters(product, depth));
    words.append(readShared(*product.right, *product.columns, depth, false));
  }
  return words;
}

void GpuFragments::addProducts(const Loop &depth, ArrayRef<Value> words) {
  for (const Product &product : productsOf(depth)) {
    Type element = product.right->buffer->element;
    // The words of a turn, and those of them that one instruction takes.
    int64_t all = element.isF32() ? 4 : 2,
            taken = element.isF32() ? 2 : state.gpu.fragmentDepth / kBlock;
    int64_t rows = turnsOf(*product.rows), columns = turnsOf(*product.columns);
    for (int64_t part = 0; part < all; part += taken) {
      for (int64_t row = 0; row < rows; row += 2) {
        SmallVector<Value> left;
        for (int64_t i = 0; i < 2 * taken; ++i)
          left.push_back(words[(row + i % 2) * all + part + i / 2]);
        SmallVector<Value *> sums = sumsOf(product, row);
        for (int64_t column = 0; column < columns; ++column) {
          auto own = llvm::make_pointee_range(llvm::make_range(
              sums.begin() + 4 * column, sums.begin() + 4 * column + 4));
          llvm::copy(
              nvidia::multiply(b, element, left,
                               words.slice((rows + column) * all + part, taken),
                               llvm::to_vector(own)),
              own.begin());
        }
      }
    }
    words = words.drop_front((rows + columns) * all);
  }
}

void GpuFragments::multiply(const Loop &depth) {
  if (state.nest.groupMatrix) {
    pinSums(depth);
    startInGroups(depth);
    nvidia::awaitGroupProducts(b, 0);
    return pinSums(depth);
  }
  for (int64_t step = 0; step < depth.size && moveTo(depth, step);
       step += kDepth)
    addProducts(depth, readFactors(depth));
}

void GpuFragments::prefetch(const Loop &depth) {
  moveTo(depth, 0);
  ahead = readFactors(depth);
}

void GpuFragments::multiplyPrefetched(const Loop &depth,
                                      function_ref<void()> advance) {
  for (int64_t next = kDepth; next <= depth.size; next += kDepth) {
    if (next == depth.size)
      advance();
    moveTo(depth, next % depth.size);
    addProducts(depth, std::exchange(ahead, readFactors(depth)));
  }
}

bool GpuFragments::canOverlap(const Loop &depth) const {
  return llvm::all_of(productsOf(depth), [](const Product &product) {
    return product.left->buffer->isShared();
  });
}

static bool areZero(ValueRange values) {
  return llvm::all_of(values, [](Value value) {
    return matchPattern(value, m_PosZeroFloat());
  });
}

void GpuFragments::pinSums(const Loop &depth) {
  for (const Product &product : productsOf(depth)) {
    MutableArrayRef<Value> sums = statements.registersOf(*product.sums);
    // Sums that start here are overwritten by their first product.
    if (product.sums->home != depth.parent || !areZero(sums))
      llvm::copy(nvidia::pin(b, sums), sums.begin());
  }
}

nvidia::GroupFactor GpuFragments::describe(const Statement &read,
                                           const Loop &own, const Index &start,
                                           const Loop &depth) {
  const Buffer &buffer = *read.buffer;
  Value tile = state.tiles.at(&buffer);
  positions[own].step = start;
  Index units =
      state.memory.inPanels(tile, positions.at(read.address)).floorDiv(kBlock);
  bool isTransposed = read.address.stride(depth.number) != 1;
  int64_t rowUnits = buffer.panel / kBlock,
          rows = buffer.size() / buffer.shape.back();
  return {{nvidia::describe(
              b, tile, positions.evaluate(units + -units.constant()),
              units.constant(), rowUnits, isTransposed ? rows * rowUnits : 1)},
          isTransposed};
}

void GpuFragments::startInGroups(const Loop &depth) {
  // Factors in registers must be ready before the fence.
  SmallVector<Value> held;
  int64_t steps = 0;
  for (; steps < depth.size && (moveTo(depth, steps) || !steps);
       steps += kDepth)
    for (const Product &product : productsOf(depth))
      if (!product.left->buffer->isShared())
        held.append(takeRegisters(product, depth));
  if (!held.empty())
    held = nvidia::pin(b, held);

  nvidia::fenceGroupProducts(b);
  const Value *word = held.data();
  for (int64_t step = 0; step < steps; step += kDepth) {
    moveTo(depth, step);
    for (const Product &product : productsOf(depth)) {
      nvidia::GroupFactor right =
          describe(*product.right, *product.columns, 0, depth);
      for (int64_t row = 0; row < turnsOf(*product.rows); row += 2) {
        nvidia::GroupFactor left;
        if (product.left->buffer->isShared()) {
          Index start = state.threads.subgroup().floorDiv(kGroupSubgroups) *
                            (kGroupSubgroups * 2 * kBlock) +
                        state.threads.startOf(*product.rows, row).constant();
          left = describe(*product.left, *product.rows, start, depth);
        } else {
          left.values = {word[0], word[2], word[1], word[3]};
          word += 4;
        }
        SmallVector<Value *> places = sumsOf(product, row);
        auto sums = llvm::make_pointee_range(places);
        SmallVector<Value> before(sums);
        llvm::copy(nvidia::startGroupProduct(b, product.right->buffer->element,
                                             left, right, before,
                                             areZero(before)),
                   sums.begin());
      }
    }
  }
  nvidia::commitGroupProducts(b);
}
