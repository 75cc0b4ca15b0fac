// Shared tiles that one thread of its own has the copy engine fetch.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_BULKCOPIES_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_BULKCOPIES_H

#include "Emission.h"
#include "Luminal/Runtime/Driver.h"

namespace mlir::luminal {

/// One for each bulk tile, in their order.
std::vector<::luminal::runtime::TensorMap>
describeTensors(const LoopNest &nest);

/// The tiles that are needed during the same items of one loop. Each stage has
/// a barrier that says that it is full, and one that says that it is empty.
struct Ring {
  const Loop *home;
  Item first, last;
  int64_t stages;
  SmallVector<const Buffer *, 2> tiles;
  /// The position of its first barrier.
  int64_t barriers = 0;
  /// How often it has been filled, or emptied, since the kernel began.
  Value count;
};

/// The producer walks the same loops as the threads that compute, and fills
/// each ring where they wait for it. So it never waits for one that they cannot
/// empty.
class BulkCopies {
public:
  explicit BulkCopies(GpuEmission &state);

  /// Sets up the barriers, and calls `walk` once for each role.
  void specialise(function_ref<void(bool isProducer)> walk);

  void fill(Ring &ring);
  /// Waits for the next stage, and makes it the one that is read.
  void acquire(Ring &ring);
  /// Gives back the stage that was acquired `age` turns before the last, unless
  /// that was before the count reached `since`.
  void release(const Ring &ring, int64_t age = 0, Value since = {});

  std::vector<Ring> rings;

private:
  Index stageOf(const Ring &ring, Value count);
  Value barrierOf(const Ring &ring, const Index &stage, bool isFull);
  Index advance(Ring &ring, bool isProducer);
  void fetch(const Buffer &tile, Value barrier);
  void shareRegisters(bool isProducer);

  ImplicitLocOpBuilder &b;
  GpuEmission &state;
  Positions &positions;
  Value barriers;
  DenseMap<const Buffer *, Value> maps;
};

} // namespace mlir::luminal

#endif
