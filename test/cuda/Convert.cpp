// cvt. Rare forms go through f64, which holds all but the widest integers.

#include "Scalar.h"

#include <algorithm>

using namespace ptx;

uint32_t ptx::narrow(double x, Format format, Rounding rounding,
                     bool staysFinite) {
  uint32_t signBit = 1U << (format.exponentBits + format.fractionBits);
  if (x != x)
    return signBit - 1;
  bool isNegative = std::signbit(x);
  bool isAway = rounding == (isNegative ? Down : Up);
  uint64_t bits = format.largest + 1;
  if (std::isfinite(x)) {
    int least = 2 - (1 << (format.exponentBits - 1));
    int exponent =
        std::max(int(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023, least);
    double scaled = std::ldexp(std::abs(x), format.fractionBits - exponent);
    double whole = rounding == Nearest ? std::nearbyint(scaled)
                   : isAway            ? std::ceil(scaled)
                                       : std::trunc(scaled);
    bits =
        (uint64_t(exponent - least) << format.fractionBits) + uint64_t(whole);
    staysFinite |= rounding != Nearest && !isAway;
  }
  return std::min<uint64_t>(bits, format.largest + !staysFinite) |
         (isNegative ? signBit : 0);
}

Slot ptx::widen(Decoder &d, Slot to, Slot from, Type type) {
  if (type == bf16)
    return d.arithmetic(to, [](uint16_t a) { return widenBrain(a); }, from);
  return d.arithmetic(
      to, [](uint16_t a) { return canonical(widenHalf(a)); }, from);
}

Slot ptx::narrow(Decoder &d, Slot to, Slot from, Type type) {
  auto toBrain = [](float x) -> uint32_t {
    auto bits = std::bit_cast<uint32_t>(x);
    return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  auto toHalf = [](float x) -> uint32_t {
    auto bits = std::bit_cast<uint32_t>(std::abs(x));
    // Adding a half leaves a subnormal result in the low bits, rounded.
    uint32_t small = std::bit_cast<uint32_t>(std::abs(x) + 0.5F) & 0xFFFF;
    uint32_t normal = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    uint32_t magnitude = bits < 113U << 23 ? small : std::min(normal, 0x7C00U);
    return x != x ? 0x7FFF
                  : magnitude | (std::bit_cast<uint32_t>(x) >> 16 & 0x8000);
  };
  return type == bf16 ? d.arithmetic(to, toBrain, from)
                      : d.arithmetic(to, toHalf, from);
}

namespace {

Format getFormat(Type type) {
  return type.bits == 32            ? singleFormat
         : type.kind == Type::Brain ? brainFormat
                                    : halfFormat;
}

struct Range {
  int64_t least;
  uint64_t greatest;
};
Range getRange(Type type) {
  uint64_t ones = ~uint64_t(0) >> (64 - type.bits);
  if (type.kind == Type::Signed)
    return {~int64_t(ones >> 1), ones >> 1};
  return {0, ones};
}

/// Emits the low bits of `from`, extended as `type` says to 32 or 64 bits.
Slot extendInteger(Decoder &d, Slot to, Slot from, Type type, bool toWide) {
  bool isSigned = type.kind == Type::Signed;
  unsigned spare = 32 - std::min(type.bits, 32U);
  if (isSigned)
    d.bitwise(
        to, [=](uint32_t a) { return int32_t(a << spare) >> spare; }, from);
  else
    d.bitwise(to, [=](uint32_t a) { return a << spare >> spare; }, from);
  if (toWide && type.bits == 64)
    d.copy(to + 1, from + 1);
  else if (toWide)
    d.bitwise(to + 1, [](int32_t a) { return a >> 31; }, isSigned ? to : 0);
  return to;
}

void integerToInteger(Decoder &d, Slot to, Type toType, Slot from,
                      Type fromType) {
  if (d.take("sat")) {
    bool isSigned = fromType.kind == Type::Signed;
    auto range = getRange(toType);
    auto clamp = [=](int64_t a) -> uint64_t {
      return isSigned && a < 0 ? std::max(a, range.least)
                               : std::min<uint64_t>(a, range.greatest);
    };
    from = extendInteger(d, d.temporary(64), from, fromType, true);
    d.arithmetic(from, clamp, from);
    fromType = toType;
  }
  if (fromType.bits < toType.bits && toType.bits < 32)
    from = extendInteger(d, d.temporary(32), from, fromType, false);
  bool widens = fromType.bits < toType.bits && toType.bits >= 32;
  extendInteger(d, to, from, widens ? fromType : toType, toType.bits == 64);
}

void integerToFloat(Decoder &d, Slot to, Type toType, Slot from,
                    Type fromType) {
  auto rounding = Rounding(d.expectAny({"rn", "rz", "rm", "rp"}));
  bool isSigned = fromType.kind == Type::Signed;
  if (toType == f32 && rounding == Nearest && fromType.bits == 32) {
    if (isSigned)
      d.arithmetic(to, [](int32_t a) { return float(a); }, from);
    else
      d.arithmetic(to, [](uint32_t a) { return float(a); }, from);
    return;
  }
  from = extendInteger(d, d.temporary(64), from, fromType, true);
  if (toType == f64) {
    d.require(rounding == Nearest || fromType.bits < 64);
    d.arithmetic(
        to,
        [=](int64_t a) { return isSigned ? double(a) : double(uint64_t(a)); },
        from);
    return;
  }
  auto convert = [=, format = getFormat(toType)](uint64_t a) {
    bool isNegative = isSigned && int64_t(a) < 0;
    a = isNegative ? -a : a;
    // One sticky bit stands for those that f64 lacks.
    if (a >> 53)
      a = (a & ~uint64_t(0x7FF)) | (a & 0x7FF ? 0x800 : 0);
    return narrow(isNegative ? -double(a) : double(a), format, rounding);
  };
  d.arithmetic(to, convert, from);
}

Slot toDouble(Decoder &d, Slot to, Slot from, Type type) {
  if (type == f64)
    return d.arithmetic(to, [](double a) { return a; }, from);
  if (type.bits == 16)
    from = widen(d, d.temporary(32), from, type);
  return d.arithmetic(to, [](float a) { return double(a); }, from);
}

Slot roundToWhole(Decoder &d, Slot slot, int rounding) {
  auto round = [=](double a) {
    return rounding == Nearest      ? std::nearbyint(a)
           : rounding == TowardZero ? std::trunc(a)
           : rounding == Down       ? std::floor(a)
                                    : std::ceil(a);
  };
  return d.arithmetic(slot, round, slot);
}

void floatToInteger(Decoder &d, Slot to, Type toType, Slot from,
                    Type fromType) {
  d.take("sat");
  int rounding = d.expectAny({"rni", "rzi", "rmi", "rpi"});
  from =
      roundToWhole(d, toDouble(d, d.temporary(64), from, fromType), rounding);
  uint64_t forNan = fromType == f64 || toType.bits == 64
                        ? uint64_t(1) << (toType.bits - 1)
                        : 0;
  auto convert = [forNan, range = getRange(toType)](double a) -> uint64_t {
    return a != a                        ? forNan
           : a <= double(range.least)    ? range.least
           : a >= double(range.greatest) ? range.greatest
           : a < 0                       ? uint64_t(int64_t(a))
                                         : uint64_t(a);
  };
  extendInteger(d, to, d.arithmetic(from, convert, from), toType,
                toType.bits == 64);
}

struct Narrowing {
  explicit Narrowing(Decoder &d)
      : rounding(Rounding(d.expectAny({"rn", "rz", "rm", "rp"}))),
        rectifies(d.take("relu")), staysFinite(d.take("satfinite")) {
    if (rectifies || staysFinite)
      d.needs(80);
  }

  Slot fromSingle(Decoder &d, Slot to, Slot from, Format format) const {
    if (rounding == Nearest && !rectifies && !staysFinite)
      return narrow(d, to, from, format.exponentBits == 8 ? bf16 : f16);
    auto convert = [*this, format](float a) {
      return narrow(rectifies && a <= 0 ? 0 : a, format, rounding, staysFinite);
    };
    return d.arithmetic(to, convert, from);
  }

  Rounding rounding;
  bool rectifies, staysFinite;
};

void floatToFloat(Decoder &d, Slot to, Type toType, Slot from, Type fromType) {
  if (toType.bits == 16 && fromType == f32) {
    Narrowing(d).fromSingle(d, to, from, getFormat(toType));
    return;
  }
  if (toType == f32 && fromType.bits == 16) {
    widen(d, to, from, fromType);
    return;
  }
  int whole = toType == fromType ? d.takeAny({"rni", "rzi", "rmi", "rpi"}) : -1;
  int mode = toType == fromType ? -1 : d.takeAny({"rn", "rz", "rm", "rp"});
  d.require(mode >= 0 || toType.bits >= fromType.bits);
  Slot wide = toDouble(d, toType == f64 ? to : d.temporary(64), from, fromType);
  if (whole >= 0)
    roundToWhole(d, wide, whole);
  if (toType == f64)
    return;
  bool keepsNan = toType == f32 && fromType == f64;
  auto convert = [=, format = getFormat(toType)](double a) {
    return keepsNan && a != a ? std::bit_cast<uint32_t>(float(a))
                              : narrow(a, format, Rounding(std::max(mode, 0)));
  };
  d.arithmetic(to, convert, wide);
}

void toTensorFloat(Decoder &d) {
  constexpr uint32_t kept = 0xFFFFE000;
  int rounding = d.expectAny({"rn", "rz", "rna"});
  bool isAway = rounding == 2, staysFinite = d.take("satfinite");
  d.needs(isAway ? 80 : 90);
  auto convert = [=](float a) {
    auto bits = std::bit_cast<uint32_t>(a);
    if (!isAway)
      return narrow(a, {8, 10, 0x3FBFF}, Rounding(rounding), staysFinite) << 13;
    bits = (std::isfinite(a) ? bits + 0x1000 : bits) & kept;
    return staysFinite && (bits & 0x7F800000) == 0x7F800000 ? bits - 0x2000
                                                            : bits;
  };
  d.expect("f32");
  d.arithmetic(d.result(0, b32), convert, d.source(1, f32));
}

/// Two f32 become one register, the first in its high half.
void toPair(Decoder &d, Format format) {
  bool isByte = format.largest < 0x80;
  d.needs(isByte ? 89 : 80);
  d.expect("f32");
  Narrowing narrowing(d);
  d.require(narrowing.staysFinite || !isByte);
  Slot high =
      narrowing.fromSingle(d, d.temporary(16), d.source(1, f32), format);
  Slot low = narrowing.fromSingle(d, d.temporary(16), d.source(2, f32), format);
  if (isByte)
    d.bitwise(
        d.result(0, b16), [](uint8_t a, uint32_t b) { return a | b << 8; }, low,
        high);
  else
    pack(d, d.result(0, b32), low, high);
}

void convert(Decoder &d) {
  if (int kind = d.takeAny({"e4m3x2", "e5m2x2"}); kind >= 0)
    return toPair(d, kind ? Format{5, 2, 0x7B} : Format{4, 3, 0x7E});
  Type toType = d.takeType();
  if (toType == tf32)
    return toTensorFloat(d);
  if (toType.isPair)
    return toPair(d, getFormat(toType));
  Type fromType = d.takeType();
  for (Type type : {toType, fromType})
    d.require(!type.isPair && (type.isInteger() || type.isFloat()));
  if (toType == bf16 || fromType == bf16)
    d.needs(toType == f32 || fromType == f32 ? 80 : 90);
  Slot from = d.source(d.operand(1), fromType, fromType.isInteger());
  Slot to = d.result(d.operand(0), toType, toType.isInteger());
  bool flushes = (toType == f32 || fromType == f32) && d.take("ftz");
  if (flushes && fromType == f32)
    from = flush(d, d.temporary(32), from, f32);
  auto emit = toType.isInteger()
                  ? (fromType.isInteger() ? integerToInteger : floatToInteger)
                  : (fromType.isInteger() ? integerToFloat : floatToFloat);
  emit(d, to, toType, from, fromType);
  if (toType.isInteger())
    d.extend(d.operand(0), toType);
  if (toType == f32 && d.take("sat"))
    saturate(d, to, to);
  if (toType == f32 && flushes)
    flush(d, to, to, f32);
}

} // namespace

void ptx::addConversions(Opcodes &opcodes) { opcodes["cvt"] = convert; }
