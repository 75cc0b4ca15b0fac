// The state of a running block.

#ifndef LUMINAL_TEST_CUDA_MACHINE_H
#define LUMINAL_TEST_CUDA_MACHINE_H

#include "Heap.h"
#include "Ordering.h"

#include <deque>

namespace ptx {

struct Block;

/// "line 7 (the statement)", and the same after the kernel's name.
std::string describe(const Statement &statement);
std::string describe(const Entry &entry, const Statement &statement);

/// Null if there is no such special register.
Special findSpecial(std::string_view name);

struct Launch {
  const Kernel *kernel;
  Extents grid, threads;
  uint32_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
};

struct Counts {
  /// A request is one instruction of one warp; a sector is 32 aligned bytes.
  struct Traffic {
    uint64_t requests = 0, bytes = 0, sectors = 0;
  } loads, stores;
  uint64_t sharedRequests = 0, bankConflicts = 0, bulkBytes = 0,
           multiplyAdds = 0;
  /// For each instruction, how often a warp ran it.
  std::vector<uint64_t> executions;
};

/// Runs every block, and throws at the first fault. `seed` picks the order of
/// blocks and warps.
Counts run(const Launch &launch, Heap &heap, uint64_t seed);

/// The registers that ptxas may give each thread, if the kernel limits them.
unsigned getRegisterLimit(const Entry &entry);

/// Which lanes of a slot hold a value that is not defined.
struct Taint {
  Mask lanes;
  /// Those of them in which only the bits of `Warp::undefinedBits` are not.
  Mask partly;
  /// The load that it came from; `fromNowhere` for an unwritten register.
  uint32_t statement;
  static constexpr uint32_t fromNowhere = ~0U;
};

/// A slot's part in `wgmma`, in the numbers that a warp gives those it issues.
struct Flight {
  /// The product that its value awaits; copies inherit this.
  uint32_t awaited = 0;
  /// The last that sums into it, and the last that has it as a factor.
  uint32_t summing = 0, holding = 0;
  /// The number of the `wgmma.fence` that must follow its last write.
  uint32_t fence = 0;
};

/// Lanes that are at the same instruction.
struct Path {
  Edge at;
  Mask lanes;
  /// Whether they have been told once that the mbarrier is not ready.
  bool hasPolled = false;
};

struct Warp {
  // Execution (Machine.cpp).

  void start();
  /// Runs until every path waits, or for about `turns` basic blocks.
  void run(uint64_t turns);
  [[noreturn]] void fail(Result result, unsigned lane,
                         const std::string &why) const;
  /// Ends an action without effect; it is tried again later.
  void stall() { isStalled = true; }
  /// The value in the lowest of `lanes`, which must be defined.
  uint32_t getUniform(Slot slot, Mask lanes, const char *role) const;

  // Values that are not defined (Undefined.cpp).

  /// Computes an instruction with an undefined operand.
  void propagate(const Instruction &instruction, Mask lanes);
  uint32_t getUndefinedBits(Slot slot, unsigned lane) const {
    const Taint &taint = taints[slot];
    return taint.partly >> lane & 1 ? undefinedBits[slot][lane]
                                    : -(taint.lanes >> lane & 1);
  }
  void setUndefinedBits(Slot slot, unsigned lane, uint32_t bits,
                        uint32_t statement);
  void define(Slot slot, Mask lanes) {
    taints[slot].lanes &= ~lanes;
    taints[slot].partly &= ~lanes;
  }
  void set(Slot slot, const Row &values, Mask lanes) {
    assign(rows[slot], values, lanes);
    define(slot, lanes);
  }
  void expectDefined(Slot slot, Mask lanes, const char *role) const {
    if (Mask spoilt = taints[slot].lanes & lanes)
      failUndefined(slot, *Each{spoilt}, role);
  }
  [[noreturn]] void failUndefined(Slot slot, unsigned lane,
                                  const char *role) const;
  /// Checks the registers of an instruction against the products in flight.
  void checkFlights(const Instruction &instruction);

  // Memory (Places.cpp).

  uint64_t getAddress(const Address &address, unsigned lane) const;
  /// The bytes from `address` on. Throws unless `bytes` of them exist.
  Region locate(Space space, uint64_t address, uint64_t bytes,
                unsigned alignment, unsigned lane) const;

  Block *block;
  unsigned index;
  Row *rows, *undefinedBits;
  std::vector<Taint> taints;
  std::vector<Path> paths;
  Mask live;
  const Instruction *current;
  Path *path;
  bool isStalled = false;

  /// Whether the barrier that it is at has counted it.
  bool hasArrived = false;
  unsigned registers;

  struct AsyncCopy {
    uint32_t address, bytes, lane, group;
  };
  std::vector<AsyncCopy> copies;
  std::array<uint32_t, 32> copyGroups;

  /// For each lane, the time of each group of bulk stores not yet waited for.
  std::map<unsigned, std::deque<uint32_t>> storeGroups;
  /// The last bulk store, until a wait covers it.
  std::optional<Stamp> lastStore;

  std::vector<Flight> flights;
  struct ProductGroup {
    uint32_t last, time;
  };
  std::deque<ProductGroup> productGroups;
  uint32_t productsIssued, productsDone, productFences;

private:
  void runPath(uint64_t &turns);
  Mask getGuarded(const Instruction &instruction) const;
};

/// One of the 16 that `bar.sync` names.
struct Barrier {
  /// The warps that have arrived, and those of them that wait.
  Mask arrived = 0, waiting = 0;
  /// In warps; 0 for all that have not ended.
  unsigned expected = 0;
  Clock arriving;
  /// For `bar.red`: the threads so far and their true predicates, then the same
  /// when it last completed.
  std::array<unsigned, 2> votes{}, lastVotes{};
};

struct Mbarrier {
  unsigned agent;
  Stamp initialised;
  int64_t expected, pending, transactions = 0;
  uint64_t phase = 0;
  Clock arriving, completed;
  /// Bulk loads count as done only when someone waits for them.
  std::deque<std::pair<Stamp, uint32_t>> loads;
};

struct Block {
  Block(const Launch &launch, Heap &heap, Counts &counts);
  void run(Extents position, uint64_t seed);
  std::string nameThread(unsigned thread) const;
  Extents locateThread(unsigned thread) const;

  // Barriers.cpp.
  void completeBarriers();
  Mbarrier &getMbarrier(const Warp &warp, unsigned lane, const Address &address,
                        Space space);

  const Launch &launch;
  const Kernel &kernel;
  Heap &heap;
  Counts &counts;
  Extents position;
  std::vector<Warp> warps;
  unsigned liveWarps;
  /// Whether anything happened since the scheduler last looked.
  bool hasMoved;

  Region shared, local, parameters;
  /// The allocation that was used last.
  mutable Region global;
  Ordering ordering;
  /// The past of the warps that have ended.
  Clock ended;
  std::array<Barrier, 16> barriers;
  std::map<uint32_t, Mbarrier> mbarriers;
  /// Failed tests of mbarriers since one last changed.
  unsigned idlePolls;
  /// For each thread of a warp, those that `setmaxnreg` has given back.
  unsigned spareRegisters;

private:
  void checkEnd();
  [[noreturn]] void reportDeadlock();

  std::vector<Taint> initialTaints;
  std::vector<uint8_t> storage;
  std::unique_ptr<Row[]> rows;
};

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_MACHINE_H
