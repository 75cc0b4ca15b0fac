// The simulator's encoding of a tensor map, and the swizzle of shared tiles.

#ifndef LUMINAL_TEST_CUDA_BULK_H
#define LUMINAL_TEST_CUDA_BULK_H

#include <array>
#include <cstdint>

namespace ptx {

/// Axes are innermost first. Those beyond the rank have one element.
struct TensorMap {
  static constexpr uint64_t signature = 0x70614D726F736E54;

  uint64_t check = signature, address;
  /// In bytes; the first is the size of an element.
  std::array<uint64_t, 5> strides;
  /// An extent may be 2^32.
  std::array<uint32_t, 5> lastIndices;
  std::array<uint16_t, 5> box;
  std::array<uint8_t, 5> steps;
  uint8_t rank, swizzleBytes;
  bool fillsWithNan;
};
static_assert(sizeof(TensorMap) <= 128);

/// XORs the 1, 2 or 3 bits from bit 7 of a shared address into those from bit
/// 4, for a `span` of 32, 64 or 128 bytes.
inline uint32_t swizzle(uint32_t address, uint32_t span,
                        uint32_t baseOffset = 0) {
  return span ? address ^ (((address >> 7) - baseOffset) & (span / 16 - 1)) << 4
              : address;
}

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_BULK_H
