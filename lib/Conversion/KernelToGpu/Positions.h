// Where a thread stands in the open loops, and the arithmetic of its indices.

#ifndef LUMINAL_LIB_CONVERSION_KERNELTOGPU_POSITIONS_H
#define LUMINAL_LIB_CONVERSION_KERNELTOGPU_POSITIONS_H

#include "Luminal/LoopNest/LoopNest.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::luminal {

/// Indices here are in the lane, the subgroup, the workgroup's steps and the
/// counters of serial loops. Each is computed once, outside all the loops that
/// it does not depend on.
class Positions {
public:
  struct State {
    Index step;
    /// Which of the thread's steps this is, in straight-line code.
    int64_t slot = 0;
  };

  Positions(ImplicitLocOpBuilder &b, const LoopNest &nest, const Gpu &gpu,
            Block &entry)
      : b(b), nest(nest), gpu(gpu), entry(entry), states(nest.loops.size()) {}

  /// Opens a scope: the body of `op`, or if null, a stretch of the block at
  /// hand.
  void enter(Operation *op = nullptr) { scopes.push_back({op}); }
  void leave() { scopes.pop_back(); }
  size_t depth() const { return scopes.size() - 1; }
  /// Variable `number`, which is `value` in this scope and lies below `extent`.
  Index define(unsigned number, Value value, int64_t extent);

  /// The same for a new variable, or the constant that `value` is.
  Index name(Value value, int64_t extent);
  /// `index ^ (index >> 3 & mask)`, as a variable that is computed only once.
  Index swizzle(const Index &index, int64_t mask);

  State &operator[](const Loop &loop) { return states[loop.number]; }
  /// An index of the nest, at the current steps.
  Index at(const Index &index) const;
  /// How far along its axis the current step of `loop` starts. 0 for null.
  Index position(const Loop *loop) const;

  Value constant(int64_t value, Type type = {});
  /// An `i32`, or an `i64` if its range needs that or `isWide` asks for it.
  Value evaluate(const Index &index, ArrayRef<Value> symbols = {},
                 bool isWide = false);
  /// The same as an `i32`, or the nearest that lies from `low` to `high`.
  Value clamp(const Index &index, int64_t low, int64_t high);
  Value convert(Value value, Type type);
  /// Conditions are null if they always hold. `index` is not negative.
  Value isBelow(const Index &index, int64_t limit);
  Value both(Value a, Value other);
  /// Whether the current step of `loop` lies inside its axis.
  Value isLive(const Loop &loop);

private:
  struct Known {
    Index index;
    bool isWide;
    /// If positive, the value says whether the index lies below it. If
    /// negative, it is the index swizzled with that mask.
    int64_t limit;
    Value value;
  };
  struct Scope {
    Operation *op;
    std::vector<Known> known = {};
  };
  struct Variable {
    Value value;
    size_t depth = 0;
  };

  size_t depthOf(const Index::Part &part) const;
  size_t depthOf(const Index &index) const;
  Value remember(const Index &index, bool isWide, int64_t limit,
                 function_ref<Value()> make);
  Value sum(const Index &index, ArrayRef<Value> symbols, bool isWide);
  Value atom(const Index::Part &part, ArrayRef<Value> symbols, bool isWide);

  ImplicitLocOpBuilder &b;
  const LoopNest &nest;
  const Gpu &gpu;
  Block &entry;
  std::vector<State> states;
  std::deque<Scope> scopes;
  DenseMap<unsigned, Variable> variables;
  DenseMap<Attribute, Value> constants;
  DenseMap<Value, unsigned> swizzled;
  unsigned nextName = 1U << 22;
};

} // namespace mlir::luminal

#endif
