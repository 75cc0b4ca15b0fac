// Floating-point arithmetic. Halves are computed in f32, whose 24 bits make the
// second rounding harmless for all but `fma`.

#include "Scalar.h"

#include <algorithm>
#include <cfenv>

using namespace ptx;

Slot ptx::flush(Decoder &d, Slot to, Slot from, Type type) {
  uint32_t exponent = type == f32 ? 0x7F800000 : type == f16 ? 0x7C00 : 0x7F80;
  uint32_t sign = 1U << (type.bits - 1);
  return d.arithmetic(
      to, [=](uint32_t a) { return a & exponent ? a : a & sign; }, from);
}

Slot ptx::saturate(Decoder &d, Slot to, Slot from) {
  return d.arithmetic(
      to, [](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }, from);
}

namespace {

using Slots = std::array<Slot, 3>;

/// With `.ftz`, a product or quotient that would be rounded up to the least
/// normal number is flushed too.
void flushEarly(Decoder &d, Operation operation, Type type, Slot to,
                Slot rounded, Slots from) {
  double least =
      type.kind == Type::Float && type.bits == 16 ? 0x1p-14 : 0x1p-126;
  auto flush = [=](float result, float a, float b) {
    double exact = operation == Operation::Mul ? double(a) * b : double(a) / b;
    return std::abs(exact) < least ? std::copysign(0.0F, result) : result;
  };
  d.arithmetic(to, flush, rounded, from[0], from[1]);
}

/// Decodes a statement with `count` operands of `type`. `body(to, from)` emits
/// the operation for one element in f32 or f64.
void elementwise(Decoder &d, Type type, unsigned count,
                 const std::function<void(Slot, Slots)> &body,
                 Operation operation = Operation::Add) {
  bool flushes = d.take("ftz"), saturates = d.take("sat");
  bool rectifies = type.bits == 16 && d.take("relu");
  Type element{type.kind, type.bits};
  d.require(type.isFloat() && (type.bits < 64 || (!flushes && !saturates)));
  auto one = [&](Slot to, Slots from) {
    for (unsigned i = 0; i < count; ++i) {
      if (flushes)
        from[i] = flush(d, d.temporary(type.bits), from[i], element);
      if (type.bits == 16)
        from[i] = widen(d, d.temporary(32), from[i], element);
    }
    Slot wide = type.bits == 16 ? d.temporary(32) : to;
    bool scales = operation == Operation::Mul || operation == Operation::Div;
    Slot rounded = flushes && scales ? d.temporary(32) : wide;
    body(rounded, from);
    if (rounded != wide)
      flushEarly(d, operation, type, wide, rounded, from);
    if (saturates)
      saturate(d, wide, wide);
    if (rectifies)
      d.arithmetic(wide, [](float a) { return a <= 0 ? 0.0F : a; }, wide);
    if (type.bits == 16)
      narrow(d, to, wide, element);
    return flushes ? flush(d, to, to, element) : to;
  };
  Slots low{}, high{};
  for (unsigned i = 0; i < count; ++i) {
    low[i] = d.source(1 + i, type);
    if (type.isPair) {
      auto halves = unpack(d, low[i]);
      low[i] = halves[0];
      high[i] = halves[1];
    }
  }
  if (type.isPair)
    pack(d, d.result(0, type), one(d.temporary(16), low),
         one(d.temporary(16), high));
  else
    one(d.result(0, type), low);
}

/// Runs what `body` emits under the host's rounding mode of that name.
template <typename F>
void underRounding(Decoder &d, int rounding, F body) {
  int mode = std::array{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD,
                        FE_UPWARD}[std::max(rounding, 0)];
  if (mode != FE_TONEAREST)
    d.act([=](Warp &, Mask) { std::fesetround(mode); });
  body();
  if (mode != FE_TONEAREST)
    d.act([](Warp &, Mask) { std::fesetround(FE_TONEAREST); });
}

int takeRounding(Decoder &d) { return d.takeAny({"rn", "rz", "rm", "rp"}); }

/// `a * b + c` for halves, rounded to odd so that it can be rounded again.
float fuseToOdd(float a, float b, float c) {
  double product = double(a) * b, sum = product + c, fromC = sum - product;
  double lost = (product - (sum - fromC)) + (c - fromC);
  auto rounded = float(sum);
  double rest = sum - rounded + lost;
  if (!std::isfinite(rounded) || rest == 0 ||
      std::bit_cast<uint32_t>(rounded) & 1)
    return rounded;
  return std::nextafter(rounded, rest > 0 ? INFINITY : -INFINITY);
}

/// Of two NaN operands in f64, the result is the second, made quiet.
float settle(float result, float) { return canonical(result); }
double settle(double result, double second) {
  return second != second ? second + second : result;
}

template <typename T, bool IsMax>
T pick(T a, T b, bool keepsNan) {
  using U = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  U x = std::bit_cast<U>(a), y = std::bit_cast<U>(b);
  // Of two zeros, the positive one is the greater.
  T tie = std::bit_cast<T>(IsMax ? x & y : x | y);
  T best = a == b ? tie : (IsMax ? a > b : a < b) ? a : b;
  best = std::isnan(keepsNan ? a : b) ? a : best;
  return std::isnan(best) ? settle(best, b) : best;
}

template <typename T>
void emitExact(Decoder &d, Operation operation, bool keepsNan, Slot to,
               Slots from) {
  auto [a, b, c] = from;
  switch (operation) {
  case Operation::Add:
    d.arithmetic(to, [](T x, T y) { return settle(x + y, y); }, a, b);
    break;
  case Operation::Sub:
    d.arithmetic(to, [](T x, T y) { return canonical(x - y); }, a, b);
    break;
  case Operation::Mul:
    d.arithmetic(to, [](T x, T y) { return settle(x * y, y); }, a, b);
    break;
  case Operation::Div:
    d.arithmetic(to, [](T x, T y) { return canonical(x / y); }, a, b);
    break;
  case Operation::Fma:
    d.arithmetic(
        to, [](T x, T y, T z) { return canonical(std::fma(x, y, z)); }, a, b,
        c);
    break;
  case Operation::Min:
    d.arithmetic(
        to, [=](T x, T y) { return pick<T, false>(x, y, keepsNan); }, a, b);
    break;
  case Operation::Max:
    d.arithmetic(
        to, [=](T x, T y) { return pick<T, true>(x, y, keepsNan); }, a, b);
    break;
  case Operation::Abs:
    d.arithmetic(
        to, [](T x) { return std::isnan(x) ? canonical(x + x) : std::abs(x); },
        a);
    break;
  case Operation::Neg:
    d.arithmetic(
        to, [](T x) { return std::isnan(x) ? canonical(x + x) : -x; }, a);
    break;
  }
}

//===----------------------------------------------------------------------===//
// Approximations. The card's tables are not known, so each is the true value
// with an error of the recorded size, which is a function of the operand.
//===----------------------------------------------------------------------===//

/// In [-1, 1), and the same for `x` and `-x`.
double noise(float x) {
  uint32_t hash = (std::bit_cast<uint32_t>(x) << 1) * 0x9E3779B1U;
  return int32_t((hash ^ hash >> 15) * 0x85EBCA6BU) * 0x1p-31;
}

/// `exact`, moved by less than `ulps` and rounded. What needs no rounding, as
/// the reciprocal of a power of two, stays.
float blur(double exact, float x, double ulps) {
  auto rounded = float(exact);
  if (rounded == exact || !std::isnormal(rounded))
    return canonical(rounded);
  float binade =
      std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) & 0x7F800000);
  return float(exact + noise(x) * ulps * 0x1p-23 * binade);
}

float roughReciprocal(float x) { return blur(1.0 / x, x, 0.25); }
float roughRoot(float x) { return blur(std::sqrt(double(x)), x, 0.4); }
float roughInverseRoot(float x) {
  return blur(1 / std::sqrt(double(x)), x, 0.4);
}
float roughPower(float x) { return blur(std::exp2(double(x)), x, 0.8); }

float roughLogarithm(float x) {
  double exact = std::log2(double(x));
  // Near 1 the error is absolute.
  return x > 0.5F && x < 2 && x != 1 ? float(exact + noise(x) * 0x1p-23)
                                     : blur(exact, x, 0.6);
}

float roughTanh(float x) {
  double exact = std::tanh(double(x));
  if (float(exact) == x || std::abs(float(exact)) == 1)
    return float(exact);
  return std::clamp(blur(exact, x, 80), -1.0F, 1.0F);
}

/// The card multiplies by 1 / 2pi in f32, towards zero, and keeps a fixed
/// number of bits of the fraction of a turn.
template <bool IsCosine>
float roughSine(float x) {
  if (!std::isfinite(x))
    return canonical(NAN);
  double turns = std::bit_cast<float>(
      narrow(std::abs(x) * double(0.15915494F), singleFormat, TowardZero));
  turns = std::trunc((turns - std::trunc(turns)) * 0x1p25) * 0x1p-25;
  turns += IsCosine ? (turns < 0.75 ? 0.25 : -0.75) : 0;
  double value = std::sin(2 * M_PI *
                          (turns < 0.25   ? turns
                           : turns < 0.75 ? 0.5 - turns
                                          : turns - 1));
  return float(!IsCosine && std::signbit(x) ? -value : value);
}

template <float (*Function)(float)>
void approximate(Decoder &d) {
  d.expect("approx");
  Type type = d.takeType();
  bool hasHalves = Function == roughPower || Function == roughTanh;
  d.require(type == f32 || (hasHalves && type.bits == 16));
  if (type.kind == Type::Brain)
    d.needs(90);
  elementwise(d, type, 1, [&](Slot to, Slots from) {
    d.arithmetic(to, [](float x) { return Function(x); }, from[0]);
  });
}

template <bool IsRoot>
void rootOrReciprocal(Decoder &d) {
  int rounding = takeRounding(d);
  if (rounding < 0)
    return approximate<IsRoot ? roughRoot : roughReciprocal>(d);
  Type type = d.takeType();
  d.require(type.bits >= 32);
  elementwise(d, type, 1, [&](Slot to, Slots from) {
    auto emit = [&]<typename T>(T) {
      d.arithmetic(
          to, [](T x) { return IsRoot ? std::sqrt(x) : 1 / x; }, from[0]);
      // On its own, since the compiler takes any NaN of a root for another.
      d.arithmetic(to, [](T x) { return canonical(x); }, to);
    };
    underRounding(d, rounding, [&] { type == f64 ? emit(0.0) : emit(0.0F); });
  });
}

void divideRoughly(Decoder &d, bool hasFullRange) {
  auto divide = [=](float a, float b) {
    if (!hasFullRange && std::abs(b) > 0x1p126F)
      return canonical(a * std::copysign(0.0F, b));
    double scale = std::abs(b) > 0x1p126F    ? 0.25
                   : std::abs(b) < 0x1p-126F ? 0x1p24
                                             : 1;
    return canonical(float(a * scale * float(1 / (b * scale))));
  };
  elementwise(
      d, f32, 2,
      [&](Slot to, Slots from) { d.arithmetic(to, divide, from[0], from[1]); },
      Operation::Div);
}

void copySign(Decoder &d) {
  Type type = d.takeType();
  d.require(type == f32 || type == f64);
  Slot to = d.result(0, type), sign = d.source(1, type),
       value = d.source(2, type);
  if (type == f64)
    d.bitwise(
        to, [](double a, double b) { return std::copysign(b, a); }, sign,
        value);
  else
    d.bitwise(
        to, [](float a, float b) { return std::copysign(b, a); }, sign, value);
}

void classify(Decoder &d) {
  int test = d.expectAny(
      {"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  Type type = d.takeType();
  d.require(type == f32 || type == f64);
  auto emit = [&]<typename T>(T) {
    auto holds = [=](T x) {
      bool isNormal = std::isnormal(x) || x == 0;
      return std::array{std::isfinite(x), std::isinf(x),
                        !std::isnan(x),   std::isnan(x),
                        isNormal,         std::isfinite(x) && !isNormal}[test];
    };
    d.arithmetic(d.result(0, pred), holds, d.source(1, type));
  };
  type == f64 ? emit(0.0) : emit(0.0F);
}

} // namespace

void ptx::decodeFloat(Decoder &d, Operation operation, Type type) {
  bool rounds = operation <= Operation::Div,
       isFma = operation == Operation::Fma;
  bool picks = operation == Operation::Min || operation == Operation::Max;
  if (operation == Operation::Div && type == f32)
    if (int kind = d.takeAny({"approx", "full"}); kind >= 0)
      return divideRoughly(d, kind);
  int rounding = rounds ? takeRounding(d) : -1;
  d.require(rounding >= 0 || (!isFma && operation != Operation::Div));
  d.require(type.bits > 16 ||
            (rounding <= Nearest && operation != Operation::Div));
  bool keepsNan = picks && type != f64 && d.take("NaN");
  if (keepsNan || (picks && type.bits == 16))
    d.needs(80);
  if (type.kind == Type::Brain)
    d.needs(rounds && !isFma ? 90 : 80);
  elementwise(
      d, type,
      isFma             ? 3
      : rounds || picks ? 2
                        : 1,
      [&](Slot to, Slots from) {
        underRounding(d, rounding, [&] {
          if (type == f64)
            emitExact<double>(d, operation, keepsNan, to, from);
          else if (type.bits == 16 && isFma)
            d.arithmetic(
                to,
                [](float a, float b, float c) { return fuseToOdd(a, b, c); },
                from[0], from[1], from[2]);
          else
            emitExact<float>(d, operation, keepsNan, to, from);
        });
      },
      operation);
}

void ptx::compareFloats(Decoder &d, Type type, unsigned relations) {
  bool flushes = type != f64 && d.take("ftz");
  Type element{type.kind, type.bits};
  if (type.kind == Type::Brain)
    d.needs(90);
  auto prepare = [&](Slot slot) {
    if (flushes)
      slot = flush(d, d.temporary(type.bits), slot, element);
    return type.bits == 16 ? widen(d, d.temporary(32), slot, element) : slot;
  };
  auto one = [&](const Operand &to, Slot a, Slot b) {
    auto emit = [&]<typename T>(T) {
      auto holds = [=](T x, T y) -> uint32_t {
        return relations >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1;
      };
      d.arithmetic(d.result(to, pred), holds, prepare(a), prepare(b));
    };
    type == f64 ? emit(0.0) : emit(0.0F);
  };
  const Operand &to = d.operand(0);
  Slot a = d.source(1, type), b = d.source(2, type);
  if (!type.isPair)
    return one(to, a, b);
  d.require(to.kind == Operand::Pair);
  auto as = unpack(d, a), bs = unpack(d, b);
  one(to.items[0], as[0], bs[0]);
  one(to.items[1], as[1], bs[1]);
}

void ptx::addFloatOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"rcp", rootOrReciprocal<false>},
                  {"sqrt", rootOrReciprocal<true>},
                  {"rsqrt", approximate<roughInverseRoot>},
                  {"ex2", approximate<roughPower>},
                  {"lg2", approximate<roughLogarithm>},
                  {"tanh", approximate<roughTanh>},
                  {"sin", approximate<roughSine<false>>},
                  {"cos", approximate<roughSine<true>>},
                  {"copysign", copySign},
                  {"testp", classify}});
}
