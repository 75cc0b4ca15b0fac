// A kernel decoded for execution, a warp at a time.

#ifndef LUMINAL_TEST_CUDA_KERNEL_H
#define LUMINAL_TEST_CUDA_KERNEL_H

#include "Syntax.h"

#include <bit>
#include <functional>
#include <map>
#include <memory>
#include <utility>

namespace ptx {

struct Warp;

/// One bit for each lane of a warp.
using Mask = uint32_t;
constexpr Mask allLanes = ~Mask(0);

/// The numbers of the lanes in a mask, for a range-based loop.
struct Each {
  Mask mask;
  Each begin() const { return *this; }
  Each end() const { return {0}; }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Each &) const = default;
};

/// The place of 32 bits of every lane. Registers, constants and special
/// registers all have slots; 64 bits take two in a row, the low half first.
/// Slot 0 holds zero.
using Slot = uint32_t;
struct alignas(64) Row : std::array<uint32_t, 32> {};

inline void assign(Row &to, const Row &from, Mask lanes) {
  if (lanes == allLanes) {
    to = from;
    return;
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    uint32_t taken = -(lanes >> lane & 1);
    to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
  }
}

/// `[base + offset]`.
struct Address {
  Slot low, high;
  uint64_t offset;
};

/// A way out of a basic block. Of the lanes of a warp that have parted, those
/// of the lowest rank run first, so that they meet again as early as they can.
struct Edge {
  uint32_t pc, rank;
};

/// An instruction that does more than map each lane's operands to its result.
struct Action {
  std::function<void(Warp &, Mask)> run;
  std::vector<Slot> reads, writes;
  /// Holds the lanes that must all be here before it runs; 0 for none.
  Slot members = 0;
  bool isGroupProduct = false;
};

/// A statement is decoded into one or more of these.
struct Instruction {
  enum Kind : uint8_t {
    Arithmetic, // any undefined bit of an operand spoils the whole result
    Bitwise,    // undefined bits spoil only the bits that depend on them
    Copy,       // as `Bitwise`, and ptxas is expected to remove it
    Act,
    Branch,
    Exit,
  } kind;
  bool isGuardNegated = false;
  Slot guard = 0;
  uint32_t statement = 0;

  /// The first three kinds. Operand i is `reads[i]`, with its high half, if
  /// any, in `reads[4 + i]`. A narrow result is in both `writes`.
  std::array<Slot, 2> writes{};
  std::array<Slot, 8> reads{};
  void (*compute)(Row *, const Instruction &, Mask) = nullptr;
  alignas(8) std::array<char, 24> closure{};

  std::unique_ptr<Action> action;
  Edge taken{}, untaken{};
};

/// A special register's value for a lane.
using Special = uint32_t (*)(const Warp &, unsigned lane);

/// Where a block's shared memory starts.
constexpr uint32_t sharedBase = 1024;

/// Where the other spaces lie among generic addresses.
constexpr uint64_t getWindow(Space space) {
  return space <= Space::Global ? 0 : uint64_t(space) << 32;
}

struct Kernel {
  const Entry *entry;
  std::vector<Instruction> code;
  /// The first instruction of each statement.
  std::vector<uint32_t> starts;

  /// For each slot, the bits that mean something.
  std::vector<uint32_t> slotBits;
  std::vector<std::pair<Slot, uint32_t>> constants;
  std::vector<std::pair<Slot, Special>> specials;

  std::vector<uint32_t> parameterOffsets;
  uint32_t parameterBytes = 0, localBytes = 0, staticSharedBytes = 0;
  uint32_t dynamicSharedStart = sharedBase;
  /// The narrowest access to shared memory, in bytes.
  unsigned granule = 16;
  /// The most that a `setmaxnreg` asks for. ptxas starts a thread with no more.
  unsigned mostRegisters = 0;
  bool hasMbarriers = false, hasAsyncProxy = false, hasGroupProducts = false;
};

using Addresses = std::map<std::string_view, uint64_t>;

/// Refuses what the simulator does not know or the module's target lacks.
/// `globals` has the module's variables in global memory.
Kernel decode(const Source &source, const Entry &entry,
              const Addresses &globals);

/// Sets the rank of every edge.
void rankEdges(std::vector<Instruction> &code);

} // namespace ptx

#endif // LUMINAL_TEST_CUDA_KERNEL_H
