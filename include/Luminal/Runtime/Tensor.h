// Dense row-major tensors in host memory.

#ifndef LUMINAL_RUNTIME_TENSOR_H
#define LUMINAL_RUNTIME_TENSOR_H

#include "Luminal/Runtime/Result.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace luminal::runtime {

/// An `I1` takes one byte, which holds 0 or 1.
enum class ElementType : uint8_t {
  F16,
  BF16,
  F32,
  F64,
  I1,
  I8,
  I16,
  I32,
  I64,
  UI8,
  UI16,
  UI32,
  UI64
};

/// The alignment of all memory that the runtime allocates.
constexpr size_t kAlignment = 64;

size_t byteWidth(ElementType element);
inline bool isFloat(ElementType element) { return element <= ElementType::F64; }
inline bool isUnsigned(ElementType element) {
  return element >= ElementType::UI8;
}
/// As MLIR spells it: `f32`, `ui8`.
std::string_view toString(ElementType element);
std::optional<ElementType> parseElementType(std::string_view name);

/// Conversions that round once, to the nearest even.
uint16_t toF16Bits(double value);
uint16_t toBF16Bits(double value);
float fromF16Bits(uint16_t bits);
float fromBF16Bits(uint16_t bits);

struct TensorType {
  ElementType element = ElementType::F32;
  std::vector<int64_t> shape;

  bool operator==(const TensorType &) const = default;
  /// Whether no extent is negative and the size in bytes is below 2^62.
  bool isValid() const;
  int64_t numElements() const;
  size_t bytes() const { return numElements() * byteWidth(element); }
  /// `2x3xf32`.
  std::string toString() const;
};

/// A handle: its copies share the elements.
class Tensor {
public:
  /// A tensor of no elements.
  Tensor() = default;
  /// Zeros, aligned to `kAlignment`.
  static Result<Tensor> allocate(TensorType type);
  /// A view of `data`, which must be aligned to its elements. `owner` keeps it
  /// alive; without one, the caller does.
  static Tensor borrow(TensorType type, const void *data,
                       std::shared_ptr<const void> owner = nullptr);
  /// A tensor with its own copy of the elements.
  Result<Tensor> clone() const;

  const TensorType &type() const { return tensorType; }
  ElementType element() const { return tensorType.element; }
  const std::vector<int64_t> &shape() const { return tensorType.shape; }
  int64_t numElements() const { return tensorType.numElements(); }
  size_t bytes() const { return tensorType.bytes(); }
  /// Whether the handle keeps its elements alive.
  bool hasOwner() const { return owner != nullptr; }

  std::byte *data() const { return elements; }
  template <typename T>
  std::span<T> as() const {
    return {reinterpret_cast<T *>(elements), bytes() / sizeof(T)};
  }

  /// The element at a row-major position, of any type.
  double getFloat(int64_t position) const;
  /// The same for integer types alone. A `UI64` keeps its bits.
  int64_t getInteger(int64_t position) const;
  /// For float types alone. Rounds to the nearest even.
  void setFloat(int64_t position, double value) const;
  /// For integer types alone. Wraps; anything but zero is a true `I1`.
  void setInteger(int64_t position, int64_t value) const;

private:
  TensorType tensorType{ElementType::F32, {0}};
  std::byte *elements = nullptr;
  std::shared_ptr<const void> owner;
};

} // namespace luminal::runtime

#endif
