#include "VectorAccess.h"

#include "Luminal/LoopNest/LoopNest.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using arith::CmpIPredicate;

static MemRefType typeOf(Value memory) {
  return cast<MemRefType>(memory.getType());
}

Value VectorAccess::index(int64_t value) {
  Value &known = indices[value];
  if (!known) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        &b.getBlock()->getParent()->getParentOfType<func::FuncOp>().front());
    known = arith::ConstantIndexOp::create(b, value);
  }
  return known;
}

Value VectorAccess::spread(Value value) {
  if (isa<VectorType>(value.getType()))
    return value;
  return vector::BroadcastOp::create(b, VectorType::get(lanes, value.getType()),
                                     value);
}

Value VectorAccess::liveLanes(int64_t live) {
  SmallVector<bool> mask(lanes, false);
  std::fill_n(mask.begin(), live, true);
  return arith::ConstantOp::create(b, b.getBoolVectorAttr(mask));
}

Value VectorAccess::laneNumbers(Type element, int64_t scale) {
  SmallVector<APInt> numbers;
  for (int64_t lane = 0; lane < lanes; ++lane)
    numbers.push_back(APInt(64, lane * scale, true)
                          .sextOrTrunc(element.getIntOrFloatBitWidth()));
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(VectorType::get(lanes, element), numbers));
}

Value VectorAccess::evaluate(const Index::Part &part, ArrayRef<Value> symbols) {
  if (!part.inner && part.value >= Index::kFirstSymbol)
    return symbols[part.value - Index::kFirstSymbol];
  if (!part.inner)
    return part.value < LoopNest::kFirstScalar
               ? loops[part.value].variable
               : scalars[part.value - LoopNest::kFirstScalar];
  // Shifted by whole divisors until it cannot be negative, the dividend needs
  // only the cheaper unsigned division.
  int64_t shift = std::max<int64_t>(
      0, llvm::divideCeilSigned(-part.inner->range().low, part.value));
  Value dividend = evaluate(*part.inner + shift * part.value, symbols);
  if (part.kind == Index::Kind::Remainder)
    return arith::RemUIOp::create(b, dividend, index(part.value));
  Value quotient = arith::DivUIOp::create(b, dividend, index(part.value));
  return shift ? arith::SubIOp::create(b, quotient, index(shift)) : quotient;
}

Value VectorAccess::evaluate(const Index &sum, ArrayRef<Value> symbols) {
  Index varying = sum + -sum.constant();
  if (varying.parts().empty())
    return index(sum.constant());
  auto known = llvm::find_if(offsets, [&](const auto &entry) {
    return symbols.empty() && entry.first == varying;
  });
  Value total = known == offsets.end() ? Value() : known->second;
  if (!total) {
    for (const Index::Part &part : varying.parts()) {
      Value term = evaluate(part, symbols);
      if (part.scale != 1)
        term = arith::MulIOp::create(b, term, index(part.scale));
      total = total ? arith::AddIOp::create(b, total, term) : term;
    }
    if (symbols.empty())
      offsets.emplace_back(varying, total);
  }
  return sum.constant() ? arith::AddIOp::create(b, total, index(sum.constant()))
                        : total;
}

void VectorAccess::leave() {
  auto [offsetCount, blockCount] = marks.pop_back_val();
  offsets.resize(offsetCount);
  blocks.resize(blockCount);
}

Index VectorAccess::knownAddress(const Place &place, int64_t lane) const {
  return place.address.substitute([&](const Index::Part &part) {
    if (part.value >= LoopNest::kFirstScalar || loops[part.value].variable)
      return Index::variable(part.value, part.range.high + 1);
    return Index(loops[part.value].step +
                 (place.lanesLoop == part.value ? lane : 0));
  });
}

Value VectorAccess::offset(const Place &place, int64_t lane) {
  SmallVector<Value> symbols;
  for (Value symbol : place.symbols) {
    if (isa<VectorType>(symbol.getType()))
      symbol = vector::ExtractOp::create(b, symbol, lane);
    symbols.push_back(arith::IndexCastOp::create(b, b.getIndexType(), symbol));
  }
  return evaluate(knownAddress(place, lane), symbols);
}

/// How far apart the lanes of this vector lie, if evenly.
std::optional<int64_t> VectorAccess::laneStride(const Place &place) const {
  if (llvm::any_of(place.symbols,
                   [](Value v) { return isa<VectorType>(v.getType()); }))
    return std::nullopt;
  // One vector may divide more simply than the whole loop does.
  const LoopState &state = loops[*place.lanesLoop];
  return place.address
      .substitute([&](const Index::Part &part) {
        if (part.value == *place.lanesLoop)
          return Index::variable(part.value, state.span) + state.step;
        if (part.value < Index::kFirstSymbol && !loops[part.value].variable)
          return Index(loops[part.value].step);
        return Index::variable(part.value, part.range.high + 1);
      })
      .stride(*place.lanesLoop);
}

Value VectorAccess::position(const Place &place, Type element) {
  auto at = [&](int64_t lane) -> Value {
    return arith::IndexCastOp::create(b, element, offset(place, lane));
  };
  if (!place.lanesLoop)
    return at(0);
  Value result = spread(at(0));
  if (std::optional<int64_t> stride = laneStride(place))
    return arith::AddIOp::create(b, result, laneNumbers(element, *stride));
  for (int64_t lane = 1; lane < loops[*place.lanesLoop].span; ++lane)
    result = vector::InsertOp::create(b, at(lane), result, lane);
  return result;
}

Value VectorAccess::scalarLoad(Value memory, const Place &place, int64_t lane) {
  Value at = offset(place, lane);
  if (place.mayStray)
    at = arith::MinUIOp::create(b, at,
                                index(typeOf(memory).getNumElements() - 1));
  return memref::LoadOp::create(b, memory, at);
}

/// `count` elements in a row, and zeros on the other lanes.
Value VectorAccess::runLoad(Value memory, Value start, int64_t count) {
  auto type = VectorType::get(count, typeOf(memory).getElementType());
  Value run = vector::LoadOp::create(b, type, memory, start);
  if (count == lanes)
    return run;
  SmallVector<int64_t> order;
  for (int64_t lane = 0; lane < lanes; ++lane)
    order.push_back(std::min(lane, count));
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  return vector::ShuffleOp::create(b, run, zeros, order);
}

/// Only at the two ends of a tensor does a run need a mask.
Value VectorAccess::strayingRunLoad(Value memory, Value start, int64_t count) {
  int64_t size = typeOf(memory).getNumElements();
  auto type = VectorType::get(lanes, typeOf(memory).getElementType());
  Value inside =
      arith::CmpIOp::create(b, CmpIPredicate::ult, start,
                            index(std::max<int64_t>(0, size - count + 1)));
  auto choice = scf::IfOp::create(b, type, inside, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(b, runLoad(memory, start, count));

  b.setInsertionPointToStart(choice.elseBlock());
  auto wide = [&](Value value) {
    return spread(arith::IndexCastOp::create(b, b.getI64Type(), value));
  };
  Value first = wide(start);
  Value each = arith::AddIOp::create(b, first, laneNumbers(b.getI64Type(), 1));
  Value mask =
      arith::CmpIOp::create(b, CmpIPredicate::ult, each, wide(index(size)));
  Value zeros = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value edge =
      vector::MaskedLoadOp::create(b, type, memory, start, mask, zeros);
  scf::YieldOp::create(b, edge);
  return choice.getResult(0);
}

/// `count` lanes of `value`, starting with lane `from`.
void VectorAccess::runStore(Value value, int64_t from, int64_t count,
                            Value memory, Value start) {
  if (count < lanes)
    value = vector::ShuffleOp::create(
        b, value, value, llvm::to_vector(llvm::seq(from, from + count)));
  vector::StoreOp::create(b, value, memory, start);
}

VectorAccess::Block &VectorAccess::blockOf(const Place &place) {
  SmallVector<int64_t> steps;
  for (auto [number, loop] : llvm::enumerate(loops))
    if (place.address.uses(number))
      steps.push_back(number == place.rowLoop ? loop.step / lanes : loop.step);
  auto open = MutableArrayRef(blocks).drop_front(marks.back().second);
  auto *found = llvm::find_if(open, [&](const Block &block) {
    return block.address == &place.address && block.steps == steps;
  });
  return found != open.end()
             ? *found
             : blocks.emplace_back(Block{&place.address, steps, {}});
}

/// How many elements of the block lie in a row.
int64_t VectorAccess::blockRow(const Place &place) const {
  const LoopState &row = loops[*place.rowLoop];
  return std::min(lanes, row.steps - row.step / lanes * lanes);
}

/// Where the block's row for `lane` starts.
Value VectorAccess::blockRun(const Place &place, int64_t lane) {
  return evaluate(
      knownAddress(place, lane) + -(loops[*place.rowLoop].step % lanes), {});
}

/// Transposes each square of lanes in a power of two of vectors, by exchanging
/// one bit of the vector's number with that of the lane's at a time.
void VectorAccess::transpose(MutableArrayRef<Value> vectors) {
  for (int64_t bit = 1; bit < std::ssize(vectors); bit *= 2) {
    SmallVector<int64_t> low, high;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      int64_t source = lane & bit ? lanes : 0;
      low.push_back(source + (lane & ~bit));
      high.push_back(source + (lane | bit));
    }
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if (i & bit)
        continue;
      Value x = vectors[i], y = vectors[i + bit];
      vectors[i] = vector::ShuffleOp::create(b, x, y, low);
      vectors[i + bit] = vector::ShuffleOp::create(b, x, y, high);
    }
  }
}

/// The block's first step loads for all.
Value VectorAccess::blockLoad(Value memory, const Place &place) {
  SmallVector<Value> &vectors = blockOf(place).vectors;
  if (vectors.empty()) {
    int64_t count = blockRow(place);
    auto side = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
    for (int64_t lane = 0; lane < loops[*place.lanesLoop].span; ++lane) {
      Value run = runLoad(memory, blockRun(place, lane), count);
      if (lane < side) {
        vectors.push_back(run);
        continue;
      }
      auto order = llvm::to_vector(llvm::seq(lanes));
      std::iota(&order[lane / side * side], &order[lane / side * side] + side,
                lanes);
      Value &joined = vectors[lane % side];
      joined = vector::ShuffleOp::create(b, joined, run, order);
    }
    vectors.resize(side, vectors.front());
    transpose(vectors);
  }
  return vectors[loops[*place.rowLoop].step % lanes];
}

/// The block's last step stores for all.
void VectorAccess::blockStore(Value value, Value memory, const Place &place) {
  SmallVector<Value> &vectors = blockOf(place).vectors;
  vectors.push_back(value);
  int64_t count = blockRow(place);
  if (std::ssize(vectors) < count)
    return;
  auto side = static_cast<int64_t>(llvm::PowerOf2Ceil(count));
  vectors.resize(side, value);
  transpose(vectors);
  for (int64_t lane = 0; lane < loops[*place.lanesLoop].span; ++lane)
    runStore(vectors[lane % side], lane / side * side, count, memory,
             blockRun(place, lane));
  vectors.clear();
}

Value VectorAccess::load(Value memory, const Place &place) {
  if (!place.lanesLoop)
    return scalarLoad(memory, place, 0);
  int64_t live = loops[*place.lanesLoop].span;
  if (place.padded)
    return runLoad(memory, offset(place, 0), lanes);
  if (place.rowLoop && blockRow(place) > 1)
    return blockLoad(memory, place);
  std::optional<int64_t> stride = laneStride(place);
  if (stride == 1)
    return place.mayStray ? strayingRunLoad(memory, offset(place, 0), live)
                          : runLoad(memory, offset(place, 0), live);
  Value result = spread(scalarLoad(memory, place, 0));
  for (int64_t lane = 1; lane < live && stride != 0; ++lane)
    result = vector::InsertOp::create(b, scalarLoad(memory, place, lane),
                                      result, lane);
  return result;
}

void VectorAccess::store(Value value, Value memory, const Place &place) {
  if (!place.lanesLoop) {
    memref::StoreOp::create(b, value, memory, offset(place, 0));
    return;
  }
  value = spread(value);
  int64_t live = place.padded ? lanes : loops[*place.lanesLoop].span;
  if (place.rowLoop && blockRow(place) > 1)
    return blockStore(value, memory, place);
  if (place.padded || laneStride(place) == 1)
    return runStore(value, 0, live, memory, offset(place, 0));

  for (int64_t lane = 0; lane < live; ++lane) {
    Value element = vector::ExtractOp::create(b, value, lane);
    memref::StoreOp::create(b, element, memory, offset(place, lane));
  }
}
