// Finds the bytes that a warp's request means, and counts what it costs.

#ifndef LUMINAL_TEST_CUDA_PLACES_H
#define LUMINAL_TEST_CUDA_PLACES_H

#include "Machine.h"

namespace ptx {

/// Where each lane of a request goes.
struct Places {
  /// Throws if a lane is out of bounds or misaligned.
  Places(const Warp &warp, Mask lanes, Space from, const Address &address,
         unsigned bytes);

  void countSectors(Counts::Traffic &traffic) const;
  /// Lanes are served 128 bytes at a time. Each further word that they need of
  /// one bank takes another pass.
  void countConflicts(Counts &counts) const;

  Space space;
  Mask lanes;
  unsigned bytes;
  /// The other lanes repeat one of `lanes`.
  std::array<uint64_t, 32> addresses;
  std::array<uint8_t *, 32> data, defined;
};

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_PLACES_H
