// What the workgroups that run at once fetch together, the last cache fetches
// once. So the order of the workgroups decides how often a tensor is read.

#include "GpuCost.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// A load, and the bytes that one workgroup reads through it.
struct Stream {
  const Statement *load;
  double bytes;
};

} // namespace

/// What so many workgroups in a row read through `stream`.
static double footprint(Stream stream, ArrayRef<const Loop *> coreLoops,
                        double groups) {
  for (const Loop *loop : llvm::reverse(coreLoops)) {
    double steps = std::min(groups, static_cast<double>(loop->steps));
    stream.bytes *= stream.load->variesAlong(*loop) ? steps : 1;
    groups /= steps;
  }
  int64_t elements =
      cast<LoadOp>(stream.load->op).getSource().getType().getNumElements();
  return std::min(stream.bytes,
                  static_cast<double>(elements * stream.load->bytes()));
}

double AccessModel::bytesReadAgain(ArrayRef<const Statement *> loads,
                                   const NestCounts &counts, double groups,
                                   double atOnce) const {
  /// A line may lie in both halves of the cache, and stores take room too.
  double room = static_cast<double>(target.caches.back().bytes) / 2;
  SmallVector<const Loop *> coreLoops = nest.coreLoops();
  SmallVector<Stream> streams, passes;
  llvm::SmallPtrSet<Operation *, 8> seen;
  for (const Statement *load : loads)
    (seen.insert(load->op).second ? streams : passes)
        .push_back({load, traffic(*load, counts, INFINITY)});
  auto total = [&](ArrayRef<Stream> some, double window) {
    double bytes = 0;
    for (Stream stream : some)
      bytes += footprint(stream, coreLoops, window);
    return bytes;
  };

  double window = std::min(atOnce, groups);
  // A further pass finds nothing left of the first.
  double again = total(streams, window) > room ? total(passes, groups) : 0;
  while (window < groups && total(streams, 2 * window) <= room)
    window = std::min(2 * window, groups);
  return again + std::max(0.0, total(streams, window) * groups / window -
                                   total(streams, groups));
}
