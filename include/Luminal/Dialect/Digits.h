// Named axes and the digits that they are written in.

#ifndef LUMINAL_DIALECT_DIGITS_H
#define LUMINAL_DIALECT_DIGITS_H

#include "mlir/IR/AffineExpr.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <compare>
#include <map>
#include <string>

namespace mlir::luminal {

/// Digits per axis.
constexpr unsigned kDigits = 3;
/// The most axes that one region or kernel may have.
constexpr unsigned kMaxAxes = 64;

/// `i`, `j`, `k`, ... by position.
std::string axisName(unsigned axis);

struct Digit {
  unsigned axis = 0;
  unsigned level = 0;
  auto operator<=>(const Digit &) const = default;
};

/// How the steps of a digit's loop are dealt to the hardware.
enum class Mapping : uint8_t {
  Serial,
  /// On a GPU, one workgroup for each step.
  Cores,
  Unrolled,
  Lanes,
  /// Along one dimension of a workgroup: see `ThreadDimension`.
  ThreadsX,
  ThreadsY,
  ThreadsZ,
  /// The points of all the loops of a tile, in turn to all threads.
  Dealt,
  /// The reduced digit of products on the matrix unit.
  Matrix,
};

/// One of the three dimensions of a workgroup. A last digit on it goes to its
/// threads in turn, `run` steps at a time.
struct ThreadDimension {
  int64_t threads = 1;
  /// How many of them lie in one subgroup.
  int64_t lanes = 1;
  int64_t run = 1;
  /// How many turns the lanes of a subgroup take before the next subgroup's.
  int64_t span = 1;
};
using Workgroup = std::array<ThreadDimension, 3>;

constexpr Mapping threadsAlong(unsigned dimension) {
  return Mapping(static_cast<unsigned>(Mapping::ThreadsX) + dimension);
}

struct TileDigit {
  Digit digit;
  Mapping mapping = Mapping::Serial;
  auto operator<=>(const TileDigit &) const = default;
  /// Whether the steps are laid out in straight-line code.
  bool isFlat() const { return mapping >= Mapping::Unrolled; }
  bool isOnThreads() const {
    return mapping >= Mapping::ThreadsX && mapping <= Mapping::ThreadsZ;
  }
  /// The dimension of the workgroup that it is on.
  unsigned dimension() const {
    return static_cast<unsigned>(mapping) -
           static_cast<unsigned>(Mapping::ThreadsX);
  }
};

inline llvm::hash_code hash_value(TileDigit d) {
  return llvm::hash_combine(d.digit.axis, d.digit.level, d.mapping);
}

/// An axis: `(digit0 * sizes[0] + digit1) * sizes[1] + digit2`, below `extent`.
struct Axis {
  /// The extent, or its upper bound if `dynamic`.
  int64_t extent = 1;
  std::array<int64_t, kDigits - 1> sizes = {1, 1};
  bool dynamic = false;
  /// If dynamic, the argument of the region or the kernel that holds its size.
  unsigned sizeArgument = 0;

  bool operator==(const Axis &) const = default;
  /// How far one step of this digit moves along the axis.
  int64_t stride(unsigned level) const {
    int64_t product = 1;
    for (unsigned i = level; i < sizes.size(); ++i)
      product *= sizes[i];
    return product;
  }
  /// The most steps that this digit ever takes.
  int64_t steps(unsigned level) const {
    int64_t span = level ? std::min(extent, stride(level - 1)) : extent;
    return (span + stride(level) - 1) / stride(level);
  }
};

inline llvm::hash_code hash_value(const Axis &a) {
  return llvm::hash_combine(a.extent, llvm::hash_combine_range(a.sizes),
                            a.dynamic, a.sizeArgument);
}

class DigitSet {
public:
  /// The digits of `axis` from level `begin` up to `end`.
  static DigitSet of(unsigned axis, unsigned begin = 0,
                     unsigned end = kDigits) {
    DigitSet set;
    for (unsigned level = begin; level < end; ++level)
      set.insert({axis, level});
    return set;
  }
  /// All digits of the axes that the expressions mention.
  static DigitSet of(ArrayRef<AffineExpr> expressions);

  void insert(Digit d) { levels[d.level] |= uint64_t{1} << d.axis; }
  bool contains(Digit d) const { return (levels[d.level] >> d.axis) & 1; }
  bool contains(const DigitSet &other) const { return (other - *this).empty(); }
  bool empty() const { return *this == DigitSet(); }
  /// How many digits of `axis` the set holds.
  unsigned depth(unsigned axis) const {
    unsigned count = 0;
    for (unsigned level = 0; level < kDigits; ++level)
      count += contains({axis, level});
    return count;
  }
  /// The axes with a digit in the set, ascending.
  SmallVector<unsigned, 8> axes() const {
    uint64_t any = 0;
    for (uint64_t level : levels)
      any |= level;
    SmallVector<unsigned, 8> result;
    for (; any; any &= any - 1)
      result.push_back(llvm::countr_zero(any));
    return result;
  }

  DigitSet &operator|=(const DigitSet &other) {
    for (unsigned i = 0; i < kDigits; ++i)
      levels[i] |= other.levels[i];
    return *this;
  }
  friend DigitSet operator|(DigitSet a, const DigitSet &b) { return a |= b; }
  friend DigitSet operator-(DigitSet a, const DigitSet &b) {
    for (unsigned i = 0; i < kDigits; ++i)
      a.levels[i] &= ~b.levels[i];
    return a;
  }
  friend DigitSet operator&(DigitSet a, const DigitSet &b) {
    return a - (a - b);
  }
  bool operator==(const DigitSet &) const = default;
  friend llvm::hash_code hash_value(const DigitSet &set) {
    return llvm::hash_combine_range(set.levels);
  }

private:
  /// For each level, one bit per axis.
  std::array<uint64_t, kDigits> levels = {};
};

/// Index expressions by the axis that each replaces. In an expression, affine
/// dimension n is axis n.
using Substitution = std::map<unsigned, AffineExpr>;

} // namespace mlir::luminal

#endif
