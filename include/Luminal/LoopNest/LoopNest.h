// The loops that follow from a kernel's term. The cost model and every lowering
// read this, and nothing here makes a choice.

#ifndef LUMINAL_LOOPNEST_LOOPNEST_H
#define LUMINAL_LOOPNEST_LOOPNEST_H

#include "Luminal/Dialect/Elements.h"
#include "Luminal/Dialect/Index.h"
#include "Luminal/Dialect/Ops.h"
#include "Luminal/LoopNest/Threads.h"
#include "llvm/ADT/PointerUnion.h"

#include <deque>

namespace mlir::luminal {

struct Loop;
struct Statement;
using Item = llvm::PointerUnion<Loop *, Statement *>;

/// A tile of values or accumulators, which lives for one step of its home.
struct Buffer {
  Type element;
  Memory memory = Memory::Cache;
  Loop *home = nullptr;
  /// Row-major. A digit on lanes is padded to whole vectors. On a GPU, each
  /// thread holds only its own steps of a tile that is not shared.
  SmallVector<TileDigit> tile;
  SmallVector<int64_t> shape;
  /// The unused elements after each step of a digit, if there are any.
  SmallVector<int64_t, 0> padding;
  /// Whether the matrix unit reads it, so that it is zero beyond the extents.
  bool feedsMatrix = false;
  /// Whether the matrix unit adds to it.
  bool holdsMatrix = false;
  /// Whether a thread's own tile is indexed by more than constants.
  bool isIndexed = false;
  /// If it is swizzled, the elements in a row of each of the panels that its
  /// last digit is cut into. Else 0.
  int64_t panel = 0;
  /// If it is copied asynchronously, how many copies of it there are, the load
  /// that fills it, and whether the copy engine does. Else 0.
  int64_t stages = 0;
  const Statement *source = nullptr;
  bool isBulk = false;
  /// For sums in fragments that a repair takes in: the repair. They start from
  /// its scaled accumulators, and then take their place.
  const Statement *seed = nullptr;

  bool isShared() const { return memory == Memory::Shared; }
  /// Whether the threads copy it ahead of the step that reads it.
  bool isAhead() const { return stages > 1 && !isBulk; }
  /// How far one step of the digit at `position` moves.
  int64_t stride(size_t position) const;
  int64_t size() const { return shape.empty() ? 1 : shape[0] * stride(0); }
  /// In bytes. A swizzle acts on addresses, so it must start with its period.
  int64_t alignment() const { return panel ? 1024 : isBulk ? 128 : 16; }
  /// Of one stage in shared memory.
  int64_t bytes() const {
    return llvm::divideCeilSigned(size() * elementBytes(element), alignment()) *
           alignment();
  }
};

/// An index in the variables of outer loops, or the least or greatest of
/// several.
struct Bound {
  Index value;
  std::vector<Bound> parts;
  bool isLeast = false;

  bool operator==(const Bound &) const = default;
};

/// The steps from `begin` up to `end`, which may lie beyond those of the loop.
struct StepRange {
  Bound begin, end;
};

/// The one `i32` of a kernel's input, or the nearest from `least` to `most`.
struct RunTimeScalar {
  unsigned input = 0;
  int64_t least = 0, most = 0;
  /// Whether it is the size of an axis, and so is modelled at its most.
  bool isSize = false;

  bool operator==(const RunTimeScalar &) const = default;
};

/// The loop of a digit that takes more than one step, or the kernel itself.
struct Loop {
  /// Its variable in an `Index`.
  unsigned number = 0;
  unsigned depth = 0;
  Loop *parent = nullptr;
  /// The loop of the nearest earlier digit of the axis, which sets this one's
  /// bound in a tail.
  Loop *earlier = nullptr;
  TileDigit digit;
  /// The most steps that it takes, and how far each moves along the axis.
  int64_t steps = 1, stride = 1;
  /// If it is narrowed or its axis dynamic, the only steps that need to run.
  std::optional<StepRange> live;
  /// In an order that respects their dependences.
  SmallVector<Item> body;
  SmallVector<Buffer *, 2> buffers;

  /// On a GPU: its steps with those beyond the extent, how many of them one
  /// thread takes, and how many of those lie in a row. A serial loop is
  /// unrolled by its run. The dealt loops of a tile count their slots together.
  int64_t size = 1, slots = 1, run = 1;
  /// If its masks hide nothing at some steps: those steps, and the tests that
  /// then have a known result.
  std::optional<StepRange> clear;
  SmallVector<std::pair<const Statement *, bool>, 0> decided;
  /// For a dealt loop, the points of one of its steps.
  int64_t below = 1;
  /// Whether it runs beyond the extent too, in order to write zeros.
  bool isWhole = false;
  /// Whether a reduction walks it.
  bool reduces = false;
  /// The items of its body before which all threads wait for each other.
  SmallVector<Item, 0> barriers;

  /// Variables from this number on stand for a thread's slot in a loop.
  static constexpr unsigned kFirstSlot = 1U << 20;

  bool is(Mapping mapping) const { return digit.mapping == mapping; }
  bool isFlat() const { return digit.isFlat(); }
};

struct Statement {
  enum class Kind : uint8_t {
    /// The value of `op`: a constant, an index, a stretch or a pointwise op.
    Compute,
    /// An element of the tensor that `op` loads. The operands are its symbols.
    Load,
    /// Writes the operand to the kernel's result.
    Store,
    Read,
    Write,
    /// Writes the identity of the reduction or scan `op`.
    Clear,
    /// Joins an accumulator with the operand, or with the product of two.
    Accumulate,
    /// Scales an accumulator by the second operand, and adds the first.
    Repair,
    /// Keeps the operand, and gives what it kept at the step before.
    Carry,
    /// The reduction `op` of the accumulators along the buffer's last digit, or
    /// of those of a subgroup's lanes.
    Combine,
  };

  Kind kind = Kind::Compute;
  Operation *op = nullptr;
  Loop *home = nullptr;
  /// What it varies along.
  DigitSet digits;
  SmallVector<Statement *, 3> operands;
  /// A statement that must have finished, all its steps included.
  Statement *after = nullptr;
  Buffer *buffer = nullptr;
  /// For a carry or a stretch, the loop whose steps it counts, if there is one.
  const Loop *steps = nullptr;
  /// The element's offset, or the value of an index, in the loops' variables.
  Index address;
  /// Whether the address may lie outside the tensor.
  bool mayStray = false;
  /// For a combine, or a write of its result, the loop whose steps were spread
  /// over threads or over the matrix unit.
  const Loop *across = nullptr;
  /// How many elements in a row a thread accesses at once.
  int64_t width = 1;

  /// Whether it reads or writes a tensor or a shared tile.
  bool leavesThread() const {
    return buffer ? buffer->isShared() : kind != Kind::Compute;
  }
  /// Those of an element that it accesses.
  int64_t bytes() const {
    return elementBytes(buffer ? buffer->element
                               : elementType(op->getResult(0)));
  }
  bool variesAlong(const Loop &loop) const {
    return loop.parent && digits.contains(loop.digit.digit);
  }
  /// For a load or a store whose lanes lie apart, the unrolled loop whose steps
  /// lie in a row, or null. Such a block is transposed in registers.
  const Loop *transposedAlong() const;
};

class LoopNest {
public:
  /// Fails if the tiles describe no nest; `problem` then says why, and
  /// `culprit` where. `lanes` is the number of lanes in a vector.
  LogicalResult build(KernelOp kernel, int64_t lanes);
  /// The same for a CPU or a GPU, whose limits it must keep.
  LogicalResult build(KernelOp kernel, const Target &target);
  /// Keeps the first problem.
  void fail(Operation *op, const Twine &why);

  const Loop &root() const { return loops.front(); }
  /// The loops that are dealt to cores, outermost first.
  SmallVector<const Loop *> coreLoops() const;

  /// Variables from this number on stand for the `scalars`.
  static constexpr unsigned kFirstScalar = 1U << 23;
  /// The variable of `scalar`, which is added if it is new.
  Index variableOf(const RunTimeScalar &scalar);
  /// The scalar that variable `number` stands for, or null.
  const RunTimeScalar *scalarAt(int64_t number) const;

  ArrayRef<Axis> axes;
  /// What the `live` steps of loops depend on, besides outer loops.
  SmallVector<RunTimeScalar, 2> scalars;
  /// Parents come before their children, and operands before their users.
  std::deque<Loop> loops;
  std::deque<Statement> statements;
  std::deque<Buffer> buffers;

  /// On a GPU.
  std::optional<Threads> threads;
  /// The shape of all its products on the matrix unit, if it has any.
  std::optional<MatrixShape> matrix;
  /// How many blocks of results a subgroup takes apart at a time, in shared
  /// memory.
  int64_t matrixBatch = 1;
  int64_t sharedBytes = 0;
  /// Whether its products are in fragments, and whether four subgroups compute
  /// them together.
  bool hasFragments = false, groupMatrix = false;
  bool prefetched = false, persistent = false, stagedStore = false;
  /// Whether the result's memory holds what the store's `select` keeps.
  bool inPlace = false;
  /// The subgroups beside `threads`, of which one starts the bulk copies.
  int64_t producers = 0;

  std::string problem;
  Operation *culprit = nullptr;
};

/// The 16-bit float that `factor` is or widens, or else `factor` if it is an
/// `f32`. Else null.
Value matrixOperand(Value factor);

/// Whether `op`, a reduction or a scan, adds.
bool addsUp(Operation *op);
/// What a sum or a maximum of no elements is.
TypedAttr reductionIdentity(bool isSum, Type element);

} // namespace mlir::luminal

#endif
