// Moves, selections, logic, shifts and fields of bits.

#include "Scalar.h"

#include <algorithm>

using namespace ptx;

std::array<Slot, 2> ptx::unpack(Decoder &d, Slot pair) {
  return {d.bitwise(
              d.temporary(16), [](uint32_t a) { return a & 0xFFFF; }, pair),
          d.bitwise(d.temporary(16), [](uint32_t a) { return a >> 16; }, pair)};
}

Slot ptx::pack(Decoder &d, Slot to, Slot low, Slot high) {
  return d.bitwise(
      to, [](uint16_t a, uint32_t b) { return a | b << 16; }, low, high);
}

namespace {

unsigned countWords(Type type) { return (type.getWidth() + 31) / 32; }

void move(Decoder &d) {
  Type type = d.takeType();
  const Operand &to = d.operand(0), &from = d.operand(1);
  size_t parts = std::max(to.items.size(), from.items.size());
  if (!parts) {
    Slot a = d.source(from, type), result = d.result(to, type);
    for (unsigned i = 0; i < countWords(type); ++i)
      d.copy(result + i, a + i);
    return;
  }
  Type part{Type::Bits, unsigned(type.getWidth() / parts)};
  d.require((parts == 2 || parts == 4) && part.bits >= 16);
  bool packs = to.items.empty();
  Slot whole = packs ? d.result(to, type) : d.source(from, type);
  std::vector<Operand> items = d.getItems(packs ? from : to, parts);
  for (unsigned i = 0; i < parts; ++i) {
    if (part.bits == 32 && packs) {
      d.copy(whole + i, d.source(items[i], part));
    } else if (part.bits == 32) {
      d.copy(d.result(items[i], part), whole + i);
    } else if (!packs) {
      unsigned shift = i % 2 * 16;
      d.bitwise(
          d.result(items[i], part), [=](uint32_t a) { return a >> shift; },
          whole + i / 2);
    } else if (i % 2) {
      pack(d, whole + i / 2, d.source(items[i - 1], part),
           d.source(items[i], part));
    }
  }
}

void choose(Decoder &d) {
  Type type = d.takeType();
  Slot to = d.result(0, type), a = d.source(1, type), b = d.source(2, type);
  Slot condition = d.source(3, pred);
  for (unsigned i = 0; i < countWords(type); ++i)
    d.bitwise(
        to + i, [](uint32_t x, uint32_t y, bool p) { return p ? x : y; }, a + i,
        b + i, condition);
}

template <typename F, bool IsUnary = false>
void logic(Decoder &d) {
  Type type = d.takeType();
  d.require(type.kind == Type::Bits || type == pred);
  Slot to = d.result(0, type), a = d.source(1, type);
  Slot b = IsUnary ? d.constant(type == pred ? 1 : -1) : d.source(2, type);
  for (unsigned i = 0; i < countWords(type); ++i)
    d.bitwise(
        to + i, [](uint32_t x, uint32_t y) { return F()(x, y); }, a + i, b + i);
}

void lookUp(Decoder &d) {
  d.expect("b32");
  uint32_t table = d.getInteger(4);
  auto apply = [=](uint32_t a, uint32_t b, uint32_t c) {
    uint32_t bits = 0;
    for (unsigned i = 0; i < 8; ++i)
      if (table >> i & 1)
        bits |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    return bits;
  };
  d.bitwise(d.result(0, b32), apply, d.source(1, b32), d.source(2, b32),
            d.source(3, b32));
}

template <bool IsLeft>
void shift(Decoder &d) {
  Type type = d.takeType();
  withInteger(d, type, [&]<typename T>(T) {
    auto apply = [](T a, uint32_t by) -> T {
      constexpr uint32_t last = 8 * sizeof(T) - 1;
      if constexpr (IsLeft)
        return by > last ? 0 : std::make_unsigned_t<T>(a) << by;
      return by > last && std::is_unsigned_v<T> ? 0 : a >> std::min(by, last);
    };
    d.bitwise(d.result(0, type), apply, d.source(1, type), d.source(2, b32));
  });
}

void funnel(Decoder &d) {
  bool isLeft = d.expectAny({"r", "l"}),
       clamps = d.expectAny({"wrap", "clamp"});
  d.expect("b32");
  auto apply = [=](uint32_t low, uint32_t high, uint32_t by) -> uint32_t {
    by = clamps ? std::min(by, 32U) : by & 31;
    return (uint64_t(high) << 32 | low) >> (isLeft ? 32 - by : by);
  };
  d.bitwise(d.result(0, b32), apply, d.source(1, b32), d.source(2, b32),
            d.source(3, b32));
}

void permute(Decoder &d) {
  // For each mode, the selectors that the low two bits stand for.
  static constexpr uint16_t modes[][4] = {
      {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
      {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
      {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  int mode = d.takeAny({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  d.expect("b32");
  Slot selectors = d.source(3, b32);
  if (mode >= 0)
    selectors = d.arithmetic(
        d.temporary(32), [=](uint32_t c) { return modes[mode][c & 3]; },
        selectors);
  auto apply = [](uint32_t a, uint32_t b, uint32_t c) {
    auto pick = [&](unsigned at) {
      uint32_t selector = c >> at / 2;
      uint32_t byte = (selector & 4 ? b : a) >> (selector & 3) * 8 & 0xFF;
      return (selector & 8 ? (byte >> 7) * 0xFF : byte) << at;
    };
    return pick(0) | pick(8) | pick(16) | pick(24);
  };
  d.bitwise(d.result(0, b32), apply, d.source(1, b32), d.source(2, b32),
            selectors);
}

/// Calls `visit` with a value of the unsigned type of 32 or 64 bits.
template <typename F>
void withWord(Decoder &d, Type type, F visit) {
  d.require(type.isInteger() && type.bits >= 32);
  type.bits == 32 ? visit(uint32_t(0)) : visit(uint64_t(0));
}

template <typename T>
T lowBits(uint32_t count) {
  return count >= 8 * sizeof(T) ? ~T(0) : (T(1) << count) - 1;
}

void extractField(Decoder &d) {
  Type type = d.takeType();
  bool isSigned = type.kind == Type::Signed;
  withWord(d, type, [&]<typename T>(T) {
    auto apply = [=](T a, uint8_t at, uint8_t length) -> T {
      constexpr uint32_t bits = 8 * sizeof(T);
      T kept =
          at >= bits ? 0 : lowBits<T>(std::min<uint32_t>(length, bits - at));
      bool isNegative = isSigned && length &&
                        a >> std::min<uint32_t>(at + length - 1, bits - 1) & 1;
      return (a >> at % bits & kept) | (isNegative ? ~kept : 0);
    };
    d.bitwise(d.result(0, type), apply, d.source(1, type), d.source(2, b32),
              d.source(3, b32));
  });
}

void insertField(Decoder &d) {
  Type type = d.takeType();
  withWord(d, type, [&]<typename T>(T) {
    auto apply = [](T a, T b, uint8_t at, uint8_t length) -> T {
      if (at >= 8 * sizeof(T))
        return b;
      T field = lowBits<T>(length) << at;
      return (a << at & field) | (b & ~field);
    };
    d.bitwise(d.result(0, type), apply, d.source(1, type), d.source(2, type),
              d.source(3, b32), d.source(4, b32));
  });
}

enum class Count { Ones, LeadingZeros, Highest };

template <Count What>
void count(Decoder &d) {
  bool givesShift = What == Count::Highest && d.take("shiftamt");
  Type type = d.takeType();
  bool isSigned = type.kind == Type::Signed;
  withWord(d, type, [&]<typename T>(T) {
    auto apply = [=](T a) -> int32_t {
      if (What != Count::Highest)
        return What == Count::Ones ? std::popcount(a) : std::countl_zero(a);
      if (isSigned && std::make_signed_t<T>(a) < 0)
        a = ~a;
      return a && givesShift ? std::countl_zero(a) : int(std::bit_width(a)) - 1;
    };
    d.arithmetic(d.result(0, b32), apply, d.source(1, type));
  });
}

void reverse(Decoder &d) {
  Type type = d.takeType();
  withWord(d, type, [&]<typename T>(T) {
    auto apply = [](T a) {
      T bits = 0;
      for (unsigned i = 0; i < 8 * sizeof(T); ++i)
        bits = bits << 1 | (a >> i & 1);
      return bits;
    };
    d.bitwise(d.result(0, type), apply, d.source(1, type));
  });
}

} // namespace

void ptx::addBitOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"mov", move},
                  {"selp", choose},
                  {"and", logic<std::bit_and<>>},
                  {"or", logic<std::bit_or<>>},
                  {"xor", logic<std::bit_xor<>>},
                  {"not", logic<std::bit_xor<>, true>},
                  {"lop3", lookUp},
                  {"shl", shift<true>},
                  {"shr", shift<false>},
                  {"shf", funnel},
                  {"prmt", permute},
                  {"bfe", extractField},
                  {"bfi", insertField},
                  {"popc", count<Count::Ones>},
                  {"clz", count<Count::LeadingZeros>},
                  {"bfind", count<Count::Highest>},
                  {"brev", reverse}});
}
