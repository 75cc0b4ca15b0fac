// A thread's accesses of tensors, shared tiles and its own tiles.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_GPUMEMORY_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_GPUMEMORY_H

#include "Positions.h"

namespace mlir::luminal {

/// Values are of the storage type. Each access stays inside its memory, even
/// that of a point beyond the extents.
class GpuMemory {
public:
  GpuMemory(ImplicitLocOpBuilder &b, Positions &positions)
      : b(b), positions(positions) {}

  /// What was loaded is kept until the scope of `Positions` that it was loaded
  /// in is left. No shared tile is filled twice in one scope.
  void enter() { marks.push_back(loaded.size()); }
  void leave() { loaded.resize(marks.pop_back_val()); }
  /// For when the stages move on within a scope.
  void forget() { loaded.resize(marks.back()); }

  /// An element, which is fetched with the `width` around it.
  Value load(Value memory, const Index &address, int64_t width,
             ArrayRef<Value> symbols = {});
  /// Waits until it has all the `width` elements of a vector, and then stores
  /// them where `guard` holds.
  void store(Value value, Value memory, const Index &address, int64_t width,
             function_ref<Value()> guard);
  /// `address` as an `index`, such that `width` elements from there exist.
  Value offset(Value memory, const Index &address, int64_t width = 1,
               ArrayRef<Value> symbols = {});
  /// The same as a pointer.
  Value pointer(Value memory, const Index &address, int64_t width = 1);
  /// Where `address` lies in the current stage, but for the swizzle.
  Index inPanels(Value memory, const Index &address) const;

  struct Layout {
    const Buffer *tile = nullptr;
    Index stage;
  };
  /// An address in one of these memories is row-major within one stage.
  DenseMap<Value, Layout> layouts;

private:
  Index place(Value memory, Index address, int64_t width);
  Value inside(Value memory, const Index &place, int64_t width,
               ArrayRef<Value> symbols);
  struct Row {
    Value memory;
    Index first;
    SmallVector<Value, 4> elements;
  };

  ImplicitLocOpBuilder &b;
  Positions &positions;
  std::vector<Row> loaded, waiting;
  SmallVector<size_t> marks;
};

} // namespace mlir::luminal

#endif
