// Finds races on shared memory with vector clocks.
//
// Every access is stamped with its agent and the block's time. An agent is a
// thread, or what works on behalf of threads: a warp's `ldmatrix`, its `wgmma`,
// its bulk stores, or the bulk loads that signal one mbarrier. An access is in
// order if the clock of its thread has reached the stamps that it conflicts
// with. Asynchronous work is done at once, but no clock reaches its stamp until
// its wait, so a program that could tell the difference is reported.

#ifndef LUMINAL_TEST_CUDA_ORDERING_H
#define LUMINAL_TEST_CUDA_ORDERING_H

#include "Kernel.h"

namespace ptx {

struct Stamp {
  /// The time of a `cp.async` until its wait.
  static constexpr uint32_t inFlight = ~0U;

  uint32_t time;
  uint32_t agent : 11, statement : 21;
  bool operator==(const Stamp &) const = default;
};

/// For each agent, the time up to which its accesses are in the past. In a
/// kernel that uses the asynchronous proxy a second half follows: the time up
/// to which they are also behind a `fence.proxy.async`.
using Clock = std::vector<uint32_t>;

class Ordering {
public:
  enum WarpAgent { MatrixLoads, GroupProducts, BulkStores };
  static constexpr unsigned maxMbarriers = 128;

  void reset(const Kernel &kernel, unsigned warps, uint32_t sharedBytes);

  unsigned getAgent(const Warp &warp, WarpAgent kind) const;
  unsigned getMbarrierAgent(unsigned index) const {
    return 35 * views.size() + index;
  }
  Stamp stamp(const Warp &warp, unsigned agent) const;
  /// Returns a time that is later than no stamp so far, and before all others.
  uint32_t tick() { return now++; }

  // Accesses. These throw if they race.

  /// `by` is the lane's thread, or an agent that works for it alone.
  void read(const Warp &warp, unsigned lane, Stamp by, uint32_t address,
            uint32_t bytes);
  void read(const Warp &warp, Mask lanes,
            const std::array<uint64_t, 32> &addresses, uint32_t bytes);
  /// Two plain stores of the same value may race.
  void write(const Warp &warp, unsigned lane, Stamp by, uint32_t address,
             uint32_t bytes, bool changesNothing = false);
  /// By an agent of the whole warp.
  void readTogether(const Warp &warp, Stamp by, uint32_t address,
                    uint32_t bytes);
  /// Throws unless the last write is `stamp`, and in the lane's past.
  void expectWrite(const Warp &warp, unsigned lane, Stamp stamp,
                   uint32_t address);
  /// Ends the flight of a `cp.async`.
  void land(uint32_t address, uint32_t bytes);

  // Synchronisation.

  /// Adds the past of some lanes to `clock`, and the other way round.
  void release(const Warp &warp, Mask lanes, Clock &clock);
  void acquire(const Warp &warp, Mask lanes, const Clock &clock);
  /// The lanes have waited for what `agent` did up to `time`.
  void await(const Warp &warp, Mask lanes, unsigned agent, uint32_t time);
  void synchronise(const Warp &warp, Mask lanes);
  void fenceProxy(const Warp &warp, Mask lanes);
  void advance(Clock &clock, unsigned agent, uint32_t time) const;
  static void join(Clock &clock, const Clock &other);

private:
  /// Only two reads are remembered: the last, and one that it does not follow.
  struct Cell {
    Stamp write, read, otherRead;
  };
  /// What the lanes of a warp know. Those that synchronised without the rest
  /// share the second clock.
  struct View {
    Clock all, some;
    Mask someLanes = 0;
    std::array<uint32_t, 32> fences{};
  };
  struct Accessor;

  Clock &getLearner(const Warp &warp, Mask lanes);
  void read(const Accessor &accessor, uint32_t address, uint32_t bytes);
  [[noreturn]] void report(const Accessor &accessor, Stamp other, bool isWrite,
                           uint32_t address) const;

  std::vector<Cell> cells;
  std::vector<View> views;
  unsigned granuleBits = 0, agents = 0, width = 0;
  uint32_t now = 1;
};

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_ORDERING_H
