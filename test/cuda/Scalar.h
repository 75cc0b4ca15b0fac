// What the definitions of scalar instructions share.

#ifndef LUMINAL_TEST_CUDA_SCALAR_H
#define LUMINAL_TEST_CUDA_SCALAR_H

#include "Decoder.h"

#include <cmath>

namespace ptx {

enum Rounding { Nearest, TowardZero, Down, Up };

/// A binary floating-point format of at most 32 bits.
struct Format {
  uint8_t exponentBits, fractionBits;
  /// The bits of the largest finite number.
  uint32_t largest;
};
constexpr Format halfFormat{5, 10, 0x7BFF}, brainFormat{8, 7, 0x7F7F},
    singleFormat{8, 23, 0x7F7FFFFF};

/// Rounds once. NaN becomes all ones but the sign.
uint32_t narrow(double x, Format format, Rounding rounding = Nearest,
                bool staysFinite = false);

inline float widenBrain(uint16_t bits) {
  return std::bit_cast<float>(uint32_t(bits) << 16);
}

inline float widenHalf(uint16_t bits) {
  uint32_t magnitude = (bits & 0x7FFFU) << 13;
  uint32_t normal =
      magnitude + (magnitude >= 0x0F800000 ? 224U << 23 : 112U << 23);
  float value = magnitude < 0x00800000 ? float(bits & 0x3FF) * 0x1p-24F
                                       : std::bit_cast<float>(normal);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | (bits & 0x8000U)
                                                                   << 16);
}

/// Arithmetic in f32 has one NaN.
inline float canonical(float x) {
  return x != x ? std::bit_cast<float>(0x7FFFFFFF) : x;
}
inline double canonical(double x) { return x; }

/// Calls `visit` with a value of the C++ type of an integer of 16 to 64 bits.
template <typename F>
void withInteger(Decoder &d, Type type, F visit) {
  d.require(type.isInteger() && type.bits >= 16);
  bool isSigned = type.kind == Type::Signed;
  if (type.bits == 16)
    isSigned ? visit(int16_t(0)) : visit(uint16_t(0));
  else if (type.bits == 32)
    isSigned ? visit(int32_t(0)) : visit(uint32_t(0));
  else
    isSigned ? visit(int64_t(0)) : visit(uint64_t(0));
}

// These emit instructions, and return the slot of the result.

/// The two halves of 32 bits, the low one first.
std::array<Slot, 2> unpack(Decoder &d, Slot pair);
Slot pack(Decoder &d, Slot to, Slot low, Slot high);
/// From f16 or bf16 to f32, and back to the nearest.
Slot widen(Decoder &d, Slot to, Slot from, Type type);
Slot narrow(Decoder &d, Slot to, Slot from, Type type);
/// Subnormal numbers become zero.
Slot flush(Decoder &d, Slot to, Slot from, Type type);
/// Clamps an f32 to [0, 1].
Slot saturate(Decoder &d, Slot to, Slot from);

enum class Operation { Add, Sub, Mul, Fma, Div, Min, Max, Abs, Neg };
void decodeFloat(Decoder &d, Operation operation, Type type);
/// `relations` has a bit each for less, equal, greater and unordered.
void compareFloats(Decoder &d, Type type, unsigned relations);

void addFloatOpcodes(Opcodes &opcodes);
void addBitOpcodes(Opcodes &opcodes);
void addConversions(Opcodes &opcodes);

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_SCALAR_H
