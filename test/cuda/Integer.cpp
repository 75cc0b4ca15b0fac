// Integer arithmetic and comparisons. Floats share their opcodes.

#include "Scalar.h"

#include <algorithm>
#include <limits>

using namespace ptx;

namespace {

/// The type in which `T` wraps around, and one that holds a product.
template <typename T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
template <typename T>
using Wide = std::conditional_t<
    sizeof(T) == 2, std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>,
    std::conditional_t<
        sizeof(T) == 4,
        std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
        std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>>;

int32_t clampToInt(int64_t x) {
  return std::clamp<int64_t>(x, INT32_MIN, INT32_MAX);
}

void add(Decoder &d, Type type, Slot to, Slot a, Slot b, bool subtracts) {
  if (d.take("sat")) {
    d.require(type == Type{Type::Signed, 32});
    int64_t sign = subtracts ? -1 : 1;
    d.arithmetic(
        to, [=](int32_t x, int32_t y) { return clampToInt(x + sign * y); }, a,
        b);
    return;
  }
  withInteger(d, type, [&]<typename T>(T) {
    using U = Wrapping<T>;
    if (subtracts)
      d.arithmetic(to, [](U x, U y) { return x - y; }, a, b);
    else
      d.arithmetic(to, [](U x, U y) { return x + y; }, a, b);
  });
}

void multiply(Decoder &d, Type type, bool adds) {
  enum { Low, High, Whole };
  int part = d.expectAny({"lo", "hi", "wide"});
  Type wide{type.kind, part == Whole ? 2 * type.bits : type.bits};
  d.require(wide.bits <= 64);
  Slot a = d.source(1, type), b = d.source(2, type);
  Slot to = adds ? d.temporary(wide.bits) : d.result(0, wide);
  withInteger(d, type, [&]<typename T>(T) {
    using U = Wrapping<T>;
    if (part == Low)
      d.arithmetic(to, [](U x, U y) { return x * y; }, a, b);
    else if (part == High)
      d.arithmetic(
          to, [](T x, T y) { return T(Wide<T>(x) * y >> 8 * sizeof(T)); }, a,
          b);
    else if constexpr (sizeof(T) < 8)
      d.arithmetic(to, [](T x, T y) { return Wide<T>(x) * y; }, a, b);
  });
  if (adds)
    add(d, wide, d.result(0, wide), to, d.source(3, wide), false);
}

/// Dividing by zero gives all ones, and the one overflow wraps around. The host
/// divides 32 bits faster as doubles, which is exact.
template <typename T>
T divide(T x, T y) {
  if (y == 0)
    return T(-1);
  if (std::is_signed_v<T> && y == T(-1))
    return T(-Wrapping<T>(x));
  if constexpr (sizeof(T) < 8)
    return T(double(x) / double(y));
  return x / y;
}

template <Operation Op>
void arithmetic(Decoder &d) {
  Type type = d.takeType();
  if (type.isFloat())
    return decodeFloat(d, Op, type);
  d.require(type.kind != Type::Bits);
  if constexpr (Op == Operation::Mul || Op == Operation::Fma)
    return multiply(d, type, Op == Operation::Fma);
  Slot to = d.result(0, type), a = d.source(1, type);
  if constexpr (Op == Operation::Add || Op == Operation::Sub)
    return add(d, type, to, a, d.source(2, type), Op == Operation::Sub);
  if constexpr (Op == Operation::Neg)
    return add(d, type, to, 0, a, true);
  if ((Op == Operation::Min || Op == Operation::Max) && d.take("relu")) {
    d.require(type == Type{Type::Signed, 32});
    auto rectified = [](int32_t x, int32_t y) {
      return std::max(Op == Operation::Min ? std::min(x, y) : std::max(x, y),
                      0);
    };
    d.arithmetic(to, rectified, a, d.source(2, type));
    return;
  }
  withInteger(d, type, [&]<typename T>(T) {
    if constexpr (Op == Operation::Abs)
      d.arithmetic(to, [](T x) { return x > 0 ? x : T(-Wrapping<T>(x)); }, a);
    if constexpr (Op == Operation::Min)
      d.arithmetic(
          to, [](T x, T y) { return x < y ? x : y; }, a, d.source(2, type));
    if constexpr (Op == Operation::Max)
      d.arithmetic(
          to, [](T x, T y) { return x < y ? y : x; }, a, d.source(2, type));
    if constexpr (Op == Operation::Div)
      d.arithmetic(
          to, [](T x, T y) { return divide(x, y); }, a, d.source(2, type));
  });
}

void takeRemainder(Decoder &d) {
  Type type = d.takeType();
  withInteger(d, type, [&]<typename T>(T) {
    auto rest = [](T x, T y) {
      return y ? T(x - Wrapping<T>(divide(x, y)) * y) : T(-1);
    };
    d.arithmetic(d.result(0, type), rest, d.source(1, type), d.source(2, type));
  });
}

void compare(Decoder &d) {
  // The position of each name, plus one, has the bits of its relations.
  unsigned relations =
      1 + d.takeAny({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                     "equ", "leu", "gtu", "neu", "geu"});
  Type type = d.takeType();
  if (!relations && type.kind == Type::Unsigned)
    relations = std::array{1, 3, 4, 6}[d.expectAny({"lo", "ls", "hi", "hs"})];
  d.require(relations);
  if (type.isFloat())
    return compareFloats(d, type, relations);
  d.require(relations < 7);
  withInteger(d, type, [&]<typename T>(T) {
    auto holds = [=](T x, T y) -> uint32_t {
      return (x < y ? relations : x == y ? relations >> 1 : relations >> 2) & 1;
    };
    d.arithmetic(d.result(0, pred), holds, d.source(1, type),
                 d.source(2, type));
  });
}

/// dp4a, or dp2a if `Count` is 2.
template <unsigned Count>
void dot(Decoder &d) {
  unsigned skipped = Count == 2 ? 16 * d.expectAny({"lo", "hi"}) : 0;
  bool isSignedA = d.takeType().kind == Type::Signed;
  bool isSignedB = d.takeType().kind == Type::Signed;
  auto sum = [=](uint32_t a, uint32_t b, uint32_t c) {
    auto field = [](uint32_t x, unsigned at, unsigned bits, bool isSigned) {
      x <<= 32 - at - bits;
      return isSigned ? uint32_t(int32_t(x) >> (32 - bits)) : x >> (32 - bits);
    };
    for (unsigned i = 0; i < Count; ++i)
      c += field(a, 32 / Count * i, 32 / Count, isSignedA) *
           field(b, skipped + 8 * i, 8, isSignedB);
    return c;
  };
  d.arithmetic(d.result(0, b32), sum, d.source(1, b32), d.source(2, b32),
               d.source(3, b32));
}

} // namespace

void ptx::addScalarOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"add", arithmetic<Operation::Add>},
                  {"sub", arithmetic<Operation::Sub>},
                  {"mul", arithmetic<Operation::Mul>},
                  {"mad", arithmetic<Operation::Fma>},
                  {"fma", arithmetic<Operation::Fma>},
                  {"div", arithmetic<Operation::Div>},
                  {"min", arithmetic<Operation::Min>},
                  {"max", arithmetic<Operation::Max>},
                  {"abs", arithmetic<Operation::Abs>},
                  {"neg", arithmetic<Operation::Neg>},
                  {"rem", takeRemainder},
                  {"setp", compare},
                  {"dp4a", dot<4>},
                  {"dp2a", dot<2>}});
  addFloatOpcodes(opcodes);
  addBitOpcodes(opcodes);
  addConversions(opcodes);
}
