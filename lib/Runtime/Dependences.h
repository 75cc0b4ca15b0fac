// Which launches may run at once, and which parts of an arena may lie apart.

#ifndef LUMINAL_LIB_RUNTIME_DEPENDENCES_H
#define LUMINAL_LIB_RUNTIME_DEPENDENCES_H

#include "Luminal/Runtime/Driver.h"

#include <map>

namespace luminal::runtime {

/// Bytes of one of several memories that do not overlap.
struct Range {
  size_t memory = 0, offset = 0, bytes = 0;
};

/// Sorts steps into waves, with a barrier between each two. Each step gets the
/// first wave after all that it depends on, so the waves are as few as can be.
class Waves {
public:
  /// Takes the next step, which writes its last range and reads the others.
  size_t place(std::span<const Range> ranges);

private:
  /// The first waves that may read and write some bytes.
  struct Earliest {
    size_t read = 0, write = 0;
  };
  /// For each memory, what holds from each offset up to the next.
  std::map<size_t, std::map<size_t, Earliest>> memories;
};

/// Finds the earlier steps that each step must wait for.
class Predecessors {
public:
  /// Takes the next step, which writes its last range and reads the others.
  /// Steps count from 0. The result is sorted.
  std::vector<size_t> add(std::span<const Range> ranges);

private:
  /// The last step that wrote some bytes, and those that read them since.
  struct Uses {
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };
  /// For each memory, what holds from each offset up to the next.
  std::map<size_t, std::map<size_t, Uses>> memories;
  size_t steps = 0;
};

/// Windows onto an arena that no single allocation can hold. They overlap where
/// values that live at different times do.
class ArenaWindows {
public:
  static Result<ArenaWindows> split(std::span<const Launch> launches,
                                    size_t arenaBytes, size_t mostBytes,
                                    size_t alignment);

  /// The operand's window, and its place there.
  Range find(const Operand &operand) const;
  std::span<const size_t> sizes() const { return bytes; }

private:
  bool passesValuesWithinWindows(std::span<const Launch> launches) const;

  /// For each window, the least `index` of its operands, and where it starts.
  std::vector<size_t> firstIndices, starts, bytes;
};

} // namespace luminal::runtime

#endif
