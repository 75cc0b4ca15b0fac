#include "Positions.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::luminal;

Index Positions::define(unsigned number, Value value, int64_t extent) {
  variables[number] = {value, depth()};
  return Index::variable(number, extent);
}

Index Positions::name(Value value, int64_t extent) {
  APInt number;
  if (matchPattern(value, m_ConstantInt(&number)))
    return number.getSExtValue();
  return define(nextName++, value, extent);
}

Index Positions::swizzle(const Index &index, int64_t mask) {
  constexpr int64_t kShift = 3;
  if (index.parts().empty())
    return index.constant() ^ (index.constant() >> kShift & mask);
  Value value = remember(index, false, -mask, [&]() -> Value {
    Value plain = evaluate(index);
    Value row = arith::ShRUIOp::create(b, plain, constant(kShift));
    return arith::XOrIOp::create(b, plain,
                                 arith::AndIOp::create(b, row, constant(mask)));
  });
  unsigned number = swizzled.try_emplace(value, nextName++).first->second;
  variables[number] = {value, depthOf(index)};
  return Index::variable(number, (index.range().high | mask) + 1);
}

Index Positions::at(const Index &index) const {
  return index.substitute([&](const Index::Part &part) -> Index {
    if (part.value >= Index::kFirstSymbol)
      return Index::symbol(part.value - Index::kFirstSymbol);
    if (nest.scalarAt(part.value))
      return Index::variable(part.value, part.range.high + 1);
    if (part.value >= Loop::kFirstSlot)
      return states[part.value - Loop::kFirstSlot].slot;
    return states[part.value].step;
  });
}

Index Positions::position(const Loop *loop) const {
  Index sum;
  for (; loop; loop = loop->earlier)
    sum = sum + states[loop->number].step * loop->stride;
  return sum;
}

Value Positions::constant(int64_t value, Type type) {
  type = type ? type : b.getI32Type();
  IntegerAttr number = b.getIntegerAttr(
      type, APInt(64, value, true).sextOrTrunc(type.getIntOrFloatBitWidth()));
  Value &known = constants[number];
  if (!known) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&entry);
    known = arith::ConstantOp::create(b, number);
  }
  return known;
}

Value Positions::convert(Value value, Type type) {
  unsigned from = value.getType().getIntOrFloatBitWidth(),
           to = type.getIntOrFloatBitWidth();
  if (from == to)
    return value;
  return from < to ? Value(arith::ExtSIOp::create(b, type, value))
                   : arith::TruncIOp::create(b, type, value);
}

size_t Positions::depthOf(const Index::Part &part) const {
  if (part.inner)
    return depthOf(*part.inner);
  return part.value >= Index::kFirstSymbol ? depth()
                                           : variables.at(part.value).depth;
}

size_t Positions::depthOf(const Index &index) const {
  size_t deepest = 0;
  for (const Index::Part &part : index.parts())
    deepest = std::max(deepest, depthOf(part));
  return deepest;
}

Value Positions::remember(const Index &index, bool isWide, int64_t limit,
                          function_ref<Value()> make) {
  size_t home = depthOf(index);
  for (const Known &known : scopes[home].known)
    if (known.limit == limit && known.isWide == isWide && known.index == index)
      return known.value;
  OpBuilder::InsertionGuard guard(b);
  for (const Scope &scope : llvm::drop_begin(scopes, home + 1)) {
    if (scope.op) {
      b.setInsertionPoint(scope.op);
      break;
    }
  }
  Value value = make();
  scopes[home].known.push_back({index, isWide, limit, value});
  return value;
}

static Index indexOf(const Index::Part &part) {
  if (!part.inner)
    return Index::variable(part.value, part.range.high + 1);
  return part.kind == Index::Kind::Quotient ? part.inner->floorDiv(part.value)
                                            : part.inner->mod(part.value);
}

Value Positions::atom(const Index::Part &part, ArrayRef<Value> symbols,
                      bool isWide) {
  Type type = b.getIntegerType(isWide ? 64 : 32);
  if (!part.inner)
    return convert(part.value < Index::kFirstSymbol
                       ? variables.at(part.value).value
                       : symbols[part.value - Index::kFirstSymbol],
                   type);
  // Shifted by whole divisors until it cannot be negative, the dividend needs
  // only the unsigned division, which every device defines.
  int64_t shift = std::max<int64_t>(
      0, llvm::divideCeilSigned(-part.inner->range().low, part.value));
  Value dividend = evaluate(*part.inner + shift * part.value, symbols,
                            !llvm::isInt<32>(part.value));
  Type own = dividend.getType();
  Value divisor = constant(part.value, own);
  if (part.kind == Index::Kind::Remainder)
    return convert(arith::RemUIOp::create(b, dividend, divisor), type);
  Value quotient = arith::DivUIOp::create(b, dividend, divisor);
  return convert(shift
                     ? arith::SubIOp::create(b, quotient, constant(shift, own))
                     : quotient,
                 type);
}

/// Adds the constant last, and before it the part that changes most often.
Value Positions::sum(const Index &index, ArrayRef<Value> symbols, bool isWide) {
  Type type = b.getIntegerType(isWide ? 64 : 32);
  if (index.parts().empty())
    return constant(index.constant(), type);
  auto make = [&]() -> Value {
    if (index.constant())
      return arith::AddIOp::create(
          b, sum(index + -index.constant(), symbols, isWide),
          constant(index.constant(), type));
    const Index::Part &last =
        *llvm::max_element(index.parts(), [&](const auto &x, const auto &y) {
          return depthOf(x) < depthOf(y);
        });
    if (index.parts().size() == 1) {
      Value value = atom(last, symbols, isWide);
      return last.scale == 1
                 ? value
                 : arith::MulIOp::create(b, value, constant(last.scale, type));
    }
    Index rest;
    for (const Index::Part &part : index.parts())
      if (&part != &last)
        rest = rest + indexOf(part) * part.scale;
    Value before = sum(rest, symbols, isWide);
    return arith::AddIOp::create(
        b, before, sum(indexOf(last) * last.scale, symbols, isWide));
  };
  return symbols.empty() ? remember(index, isWide, 0, make) : make();
}

Value Positions::evaluate(const Index &index, ArrayRef<Value> symbols,
                          bool isWide) {
  // The range of a symbol is not known, but it fits its own type.
  auto isNarrow = [](Value symbol) {
    return symbol.getType().getIntOrFloatBitWidth() <= 32;
  };
  Interval range = index.range();
  if (!symbols.empty() && (!gpu.hasI64 || llvm::all_of(symbols, isNarrow)))
    range =
        index
            .substitute([](const Index::Part &part) {
              return part.value < Index::kFirstSymbol ? indexOf(part) : Index();
            })
            .range();
  return sum(index, symbols,
             isWide || !llvm::isInt<32>(range.low) ||
                 !llvm::isInt<32>(range.high));
}

Value Positions::clamp(const Index &index, int64_t low, int64_t high) {
  Interval range = index.range();
  if (range.high <= low || range.low >= high)
    return constant(range.high <= low ? low : high);
  Value value = evaluate(index);
  if (range.low < low)
    value = arith::MaxSIOp::create(b, value, constant(low, value.getType()));
  if (range.high > high)
    value = arith::MinSIOp::create(b, value, constant(high, value.getType()));
  return convert(value, b.getI32Type());
}

Value Positions::isBelow(const Index &index, int64_t limit) {
  Interval range = index.range();
  if (range.high < limit)
    return {};
  if (range.low >= limit)
    return constant(0, b.getI1Type());
  return remember(index, false, limit, [&]() -> Value {
    Value value = evaluate(index);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, value,
                                 constant(limit, value.getType()));
  });
}

Value Positions::both(Value a, Value other) {
  if (!a || !other)
    return a ? a : other;
  return arith::AndIOp::create(b, a, other);
}

Value Positions::isLive(const Loop &loop) {
  return isBelow(position(&loop), nest.axes[loop.digit.digit.axis].extent);
}
