// Addresses and memory accesses for one step of a loop nest.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOVECTOR_VECTORACCESS_H
#define LUMINAL_LIB_CONVERSION_KERNELTOVECTOR_VECTORACCESS_H

#include "Luminal/Dialect/Index.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::luminal {

/// Where a loop stands while its body is emitted.
struct LoopState {
  /// Its variable, or null if the step is `step`, known at compile time.
  Value variable;
  int64_t step = 0;
  /// How many points of the axis this step covers. On lanes, the live lanes.
  int64_t span = 1;
  /// In a flat loop, how many steps are laid out this time.
  int64_t steps = 1;
};

/// An element, or a vector of them along the loop `lanesLoop`.
struct Place {
  const Index &address;
  /// The values of the address's symbols: integers, or vectors of them.
  ArrayRef<Value> symbols;
  std::optional<unsigned> lanesLoop;
  /// Whether the address may lie outside the memory.
  bool mayStray = false;
  /// Whether the lanes past a tail have room of their own.
  bool padded = false;
  /// If the lanes lie apart, an unrolled loop whose steps lie in a row.
  std::optional<unsigned> rowLoop = std::nullopt;
};

/// Vectors always have `lanes` lanes. In a tail the dead ones touch no memory.
class VectorAccess {
public:
  VectorAccess(ImplicitLocOpBuilder &builder, ArrayRef<LoopState> loops,
               int64_t lanes)
      : b(builder), loops(loops), lanes(lanes) {}

  Value load(Value memory, const Place &place);
  void store(Value value, Value memory, const Place &place);
  Value offset(const Place &place, int64_t lane = 0);
  /// The address itself, as integers of type `element`.
  Value position(const Place &place, Type element);

  /// Gives the next of the nest's run-time scalars its value, an `index`.
  void defineScalar(Value value) { scalars.push_back(value); }

  Value index(int64_t value);
  /// `value` on every lane, unless it is a vector already.
  Value spread(Value value);
  /// True on the first `live` lanes.
  Value liveLanes(int64_t live);

  /// Values that are emitted after `enter` are forgotten at `leave`.
  void enter() { marks.emplace_back(offsets.size(), blocks.size()); }
  void leave();

private:
  /// The vectors of up to `lanes` successive steps of a row loop.
  struct Block {
    /// Stands for the statement.
    const Index *address;
    /// Where the loops of the address stand at its first step.
    SmallVector<int64_t> steps;
    SmallVector<Value> vectors;
  };

  Index knownAddress(const Place &place, int64_t lane) const;
  Value evaluate(const Index &index, ArrayRef<Value> symbols);
  Value evaluate(const Index::Part &part, ArrayRef<Value> symbols);
  Value scalarLoad(Value memory, const Place &place, int64_t lane);
  Value runLoad(Value memory, Value start, int64_t count);
  Value strayingRunLoad(Value memory, Value start, int64_t count);
  void runStore(Value value, int64_t from, int64_t count, Value memory,
                Value start);
  Block &blockOf(const Place &place);
  int64_t blockRow(const Place &place) const;
  Value blockRun(const Place &place, int64_t lane);
  void transpose(MutableArrayRef<Value> vectors);
  Value blockLoad(Value memory, const Place &place);
  void blockStore(Value value, Value memory, const Place &place);
  std::optional<int64_t> laneStride(const Place &place) const;
  Value laneNumbers(Type element, int64_t scale);

  ImplicitLocOpBuilder &b;
  ArrayRef<LoopState> loops;
  int64_t lanes;
  DenseMap<int64_t, Value> indices;
  SmallVector<Value, 2> scalars;
  /// The run-time parts of addresses, which unrolled steps have in common.
  std::vector<std::pair<Index, Value>> offsets;
  std::vector<Block> blocks;
  SmallVector<std::pair<size_t, size_t>> marks;
};

} // namespace mlir::luminal

#endif
