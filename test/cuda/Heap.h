// Global memory.

#ifndef LUMINAL_TEST_CUDA_HEAP_H
#define LUMINAL_TEST_CUDA_HEAP_H

#include "Syntax.h"

#include <map>

namespace ptx {

/// A stretch of some memory. Beside each byte is another, which is 0xFF if the
/// first holds a defined value and 0 if not.
struct Region {
  uint64_t start = 0, size = 0;
  uint8_t *data = nullptr, *defined = nullptr;

  bool contains(uint64_t address, uint64_t bytes) const {
    return address - start <= size && bytes <= size - (address - start);
  }
  /// The part from `address` on.
  Region from(uint64_t address) const {
    uint64_t skipped = address - start;
    return {address, size - skipped, data + skipped, defined + skipped};
  }
};

/// Each allocation lies in the middle of a window of its own, which is never
/// used again. No stray access reaches another, and none fits in 32 bits.
class Heap {
public:
  Heap() = default;
  Heap(const Heap &) = delete;
  ~Heap() { clear(); }

  uint64_t allocate(uint64_t bytes);
  void free(uint64_t address);
  void clear();
  uint64_t getUsed() const { return used; }

  /// The allocation nearest to `address`, or an empty region.
  Region find(uint64_t address);
  /// Throws unless one allocation holds the bytes.
  void check(uint64_t address, uint64_t bytes) const;
  /// The rest of that allocation.
  Region get(uint64_t address, uint64_t bytes);
  void write(uint64_t address, const void *data, uint64_t bytes);
  /// Undefined bytes read as 0xFF, which makes a NaN of every float.
  void read(void *data, uint64_t address, uint64_t bytes);
  void fill(uint64_t address, uint8_t value, uint64_t bytes);

private:
  struct Allocation {
    Region region;
    /// A fill is put off until the bytes are used; one that flushes the cache
    /// never is.
    uint64_t filledBytes = 0;
    uint8_t filling = 0;
  };
  static constexpr unsigned windowBits = 39;

  std::map<uint64_t, Allocation> allocations;
  uint64_t windows = 0, used = 0;
};

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_HEAP_H
