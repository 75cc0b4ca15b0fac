#include "VectorAccess.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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
  if (!part.inner)
    return part.value < Index::kFirstSymbol
               ? loops[part.value].variable
               : symbols[part.value - Index::kFirstSymbol];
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

Value VectorAccess::offset(const Place &place, int64_t lane) {
  Index known = place.address.substitute([&](const Index::Part &part) {
    if (part.value >= Index::kFirstSymbol || loops[part.value].variable)
      return Index::variable(part.value, part.range.high + 1);
    return Index(loops[part.value].step +
                 (place.lanesLoop == part.value ? lane : 0));
  });
  SmallVector<Value> symbols;
  for (Value symbol : place.symbols) {
    if (isa<VectorType>(symbol.getType()))
      symbol = vector::ExtractOp::create(b, symbol, lane);
    symbols.push_back(arith::IndexCastOp::create(b, b.getIndexType(), symbol));
  }
  return evaluate(known, symbols);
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

Value VectorAccess::load(Value memory, const Place &place) {
  if (!place.lanesLoop)
    return scalarLoad(memory, place, 0);
  int64_t live = loops[*place.lanesLoop].span;
  if (place.padded)
    return runLoad(memory, offset(place, 0), lanes);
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
  if (place.padded || laneStride(place) == 1) {
    if (live < lanes)
      value = vector::ShuffleOp::create(b, value, value,
                                        llvm::to_vector(llvm::seq(live)));
    vector::StoreOp::create(b, value, memory, offset(place, 0));
    return;
  }
  for (int64_t lane = 0; lane < live; ++lane) {
    Value element = vector::ExtractOp::create(b, value, lane);
    memref::StoreOp::create(b, element, memory, offset(place, lane));
  }
}
