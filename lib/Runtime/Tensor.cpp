#include "Luminal/Runtime/Tensor.h"

#include "Luminal/Runtime/OS.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace luminal::runtime {
namespace {

struct ElementInfo {
  std::string_view name;
  size_t bytes;
};

/// In the order of `ElementType`.
constexpr std::array<ElementInfo, 13> kElements = {{{"f16", 2},
                                                    {"bf16", 2},
                                                    {"f32", 4},
                                                    {"f64", 8},
                                                    {"i1", 1},
                                                    {"i8", 1},
                                                    {"i16", 2},
                                                    {"i32", 4},
                                                    {"i64", 8},
                                                    {"ui8", 1},
                                                    {"ui16", 2},
                                                    {"ui32", 4},
                                                    {"ui64", 8}}};

/// The nearest 16-bit float with that many fraction bits.
uint16_t narrow(double value, int fractionBits) {
  int bias = (1 << (14 - fractionBits)) - 1;
  int infinity = (2 * bias + 1) << fractionBits;
  int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value))
    return sign | infinity | (1 << (fractionBits - 1));
  double magnitude = std::abs(value);
  if (magnitude == 0)
    return sign;
  if (std::isinf(magnitude))
    return sign | infinity;
  int exponent = std::max(std::ilogb(magnitude), 1 - bias);
  auto units = static_cast<int>(
      std::nearbyint(std::scalbn(magnitude, fractionBits - exponent)));
  // The leading one, and a carry out of the fraction, add to the exponent.
  int bits = ((exponent + bias - 1) << fractionBits) + units;
  return sign | std::min(bits, infinity);
}

template <typename T>
T &at(std::byte *elements, int64_t position) {
  return reinterpret_cast<T *>(elements)[position];
}

} // namespace

size_t byteWidth(ElementType element) {
  return kElements[static_cast<size_t>(element)].bytes;
}

std::string_view toString(ElementType element) {
  return kElements[static_cast<size_t>(element)].name;
}

std::optional<ElementType> parseElementType(std::string_view name) {
  for (size_t i = 0; i < kElements.size(); ++i)
    if (kElements[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}

uint16_t toF16Bits(double value) { return narrow(value, 10); }
uint16_t toBF16Bits(double value) { return narrow(value, 7); }

float fromF16Bits(uint16_t bits) {
  uint32_t sign = (bits & 0x8000U) << 16, rest = bits & 0x7fffU;
  if (rest < 0x400)
    return (sign ? -0x1p-24F : 0x1p-24F) * static_cast<float>(rest);
  uint32_t rebias = rest >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((rest << 13) + (rebias << 23)));
}

float fromBF16Bits(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

bool TensorType::isValid() const {
  // Other extents count even beside a zero, so that no stride overflows.
  auto size = static_cast<int64_t>(byteWidth(element));
  for (int64_t extent : shape)
    if (extent < 0 ||
        __builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size))
      return false;
  return size < int64_t{1} << 62;
}

int64_t TensorType::numElements() const {
  uint64_t count = 1;
  for (int64_t extent : shape)
    count *= extent;
  return static_cast<int64_t>(count);
}

std::string TensorType::toString() const {
  std::string text;
  for (int64_t extent : shape)
    text += std::to_string(extent) + "x";
  return text.append(runtime::toString(element));
}

Result<Tensor> Tensor::allocate(TensorType type) {
  if (!type.isValid())
    return Error{"a tensor of " + type.toString() +
                 " is outside the limit of 2^62 bytes"};
  std::shared_ptr<std::byte> memory = os::allocateZeros(type.bytes());
  if (!memory)
    return Error{"a tensor of " + type.toString() + " (" +
                 std::to_string(type.bytes()) +
                 " bytes) does not fit in memory"};
  return borrow(std::move(type), memory.get(), memory);
}

Tensor Tensor::borrow(TensorType type, const void *data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.tensorType = std::move(type);
  tensor.elements = static_cast<std::byte *>(const_cast<void *>(data));
  tensor.owner = std::move(owner);
  return tensor;
}

Result<Tensor> Tensor::clone() const {
  Result<Tensor> copy = allocate(tensorType);
  if (copy && bytes())
    std::memcpy(copy->data(), elements, bytes());
  return copy;
}

double Tensor::getFloat(int64_t position) const {
  switch (element()) {
  case ElementType::F16:
    return fromF16Bits(at<uint16_t>(elements, position));
  case ElementType::BF16:
    return fromBF16Bits(at<uint16_t>(elements, position));
  case ElementType::F32:
    return at<float>(elements, position);
  case ElementType::F64:
    return at<double>(elements, position);
  case ElementType::UI64:
    return static_cast<double>(at<uint64_t>(elements, position));
  default:
    return static_cast<double>(getInteger(position));
  }
}

int64_t Tensor::getInteger(int64_t position) const {
  switch (element()) {
  case ElementType::I8:
    return at<int8_t>(elements, position);
  case ElementType::I16:
    return at<int16_t>(elements, position);
  case ElementType::I32:
    return at<int32_t>(elements, position);
  case ElementType::I1:
  case ElementType::UI8:
    return at<uint8_t>(elements, position);
  case ElementType::UI16:
    return at<uint16_t>(elements, position);
  case ElementType::UI32:
    return at<uint32_t>(elements, position);
  default:
    return at<int64_t>(elements, position);
  }
}

void Tensor::setFloat(int64_t position, double value) const {
  switch (element()) {
  case ElementType::F16:
    at<uint16_t>(elements, position) = toF16Bits(value);
    break;
  case ElementType::BF16:
    at<uint16_t>(elements, position) = toBF16Bits(value);
    break;
  case ElementType::F32:
    at<float>(elements, position) = static_cast<float>(value);
    break;
  default:
    at<double>(elements, position) = value;
  }
}

void Tensor::setInteger(int64_t position, int64_t value) const {
  if (element() == ElementType::I1)
    value = value != 0;
  switch (byteWidth(element())) {
  case 1:
    at<uint8_t>(elements, position) = value;
    break;
  case 2:
    at<uint16_t>(elements, position) = value;
    break;
  case 4:
    at<uint32_t>(elements, position) = value;
    break;
  default:
    at<int64_t>(elements, position) = value;
  }
}

} // namespace luminal::runtime
