// mma.sync and wgmma. Either has a warp multiply 16 rows.

#include "Bulk.h"
#include "Machine.h"
#include "Scalar.h"

#include <algorithm>

using namespace ptx;

namespace {

constexpr Type s8{Type::Signed, 8}, s32{Type::Signed, 32};

/// The power of two at or below |x|; 0 if x is subnormal.
float binade(float x) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & 0x7F800000);
}

/// The operands of a product, as floats.
struct Product {
  Product(Type factors, unsigned columns, unsigned depth)
      : factors(factors), columns(columns), depth(depth),
        perWord(32 / factors.bits) {}

  /// Stores the elements of a word `stride` floats apart.
  void unpack(uint32_t word, float *to, size_t stride) const {
    if (factors.kind == Type::Brain) {
      to[0] = widenBrain(word);
      to[stride] = widenBrain(word >> 16);
    } else if (factors.kind == Type::Float) {
      to[0] = widenHalf(word);
      to[stride] = widenHalf(word >> 16);
    } else if (factors.kind == Type::Tensor) {
      to[0] = std::bit_cast<float>(word & 0xFFFFE000);
    } else {
      for (unsigned i = 0; i < 4; ++i)
        to[i * stride] = int8_t(word >> 8 * i);
    }
  }

  void readLeft(const Warp &warp, const std::vector<Slot> &slots) {
    for (unsigned i = 0; i < slots.size(); ++i) {
      for (unsigned lane = 0; lane < 32; ++lane)
        unpack(warp.rows[slots[i]][lane],
               &a[lane / 4 + i % 2 * 8][(i / 2 * 4 + lane % 4) * perWord], 1);
      for (unsigned lane : Each{warp.taints[slots[i]].lanes})
        spoil(undefinedRows[lane / 4 + i % 2 * 8],
              warp.taints[slots[i]].statement);
    }
  }

  void readRight(const Warp &warp, const std::vector<Slot> &slots) {
    for (unsigned i = 0; i < slots.size(); ++i) {
      for (unsigned lane = 0; lane < 32; ++lane)
        unpack(warp.rows[slots[i]][lane],
               &b[0][(i * 4 + lane % 4) * perWord][lane / 4], 8);
      for (unsigned lane : Each{warp.taints[slots[i]].lanes})
        spoil(undefinedColumns[lane / 4], warp.taints[slots[i]].statement);
    }
  }

  /// Reads this warp's rows of the left factor, or all of the right one, 16
  /// bytes at a time.
  void readShared(Warp &warp, uint64_t descriptor, bool isLeft,
                  bool isTransposed) {
    auto field = [&](unsigned bit) {
      return uint32_t(descriptor >> bit & 0x3FFF) << 4;
    };
    uint32_t start = field(0), leading = field(16), stride = field(32);
    uint32_t span = std::array{0, 128, 64, 32}[descriptor >> 62];
    unsigned first = isLeft ? warp.index % 4 * 16 : 0, perPiece = 4 * perWord;
    Ordering &ordering = warp.block->ordering;
    Stamp stamp =
        ordering.stamp(warp, ordering.getAgent(warp, Ordering::GroupProducts));
    for (unsigned i = 0; i < (isLeft ? 16 : columns);
         i += isTransposed ? perPiece : 1)
      for (unsigned k = 0; k < depth; k += isTransposed ? 1 : perPiece) {
        // `across` counts lines of memory, and `along` bytes within one.
        uint32_t across = isTransposed ? k : first + i;
        uint32_t along = (isTransposed ? first + i : k) * factors.bits / 8;
        uint32_t offset =
            span ? across / 8 * stride + across % 8 * span +
                       along / span * leading + along % span
            : isTransposed
                ? across / 8 * leading + across % 8 * 16 + along / 16 * stride
                : across / 8 * stride + across % 8 * 16 + along / 16 * leading;
        uint32_t address = swizzle(start + offset, span, descriptor >> 49 & 7);
        Region piece = warp.locate(Space::Shared, address, 16, 16, 0);
        ordering.readTogether(warp, stamp, address, 16);
        float *to = isLeft ? &a[i][k] : &b[i / 8][k][i % 8];
        size_t step = isLeft ? (isTransposed ? 32 : 1) : (isTransposed ? 1 : 8);
        uint32_t words[4], defined[4];
        std::memcpy(words, piece.data, 16);
        std::memcpy(defined, piece.defined, 16);
        for (unsigned j = 0; j < 4; ++j)
          unpack(words[j], to + j * perWord * step, step);
        if (~(defined[0] & defined[1] & defined[2] & defined[3]))
          for (unsigned j = 0; j < 16; ++j)
            if (!piece.defined[j])
              spoil((isLeft ? undefinedRows.data() : undefinedColumns.data())
                        [i + (isTransposed ? j * 8 / factors.bits : 0)],
                    warp.current->statement);
      }
  }

  /// The addend and the exact products are each cut off 25 bits below the
  /// largest exponent among them, and their sum is rounded towards zero.
  float sumOne(unsigned row, unsigned column, float addend) const {
    auto right = [&](unsigned k) -> double {
      return b[column / 8][k][column % 8];
    };
    auto exponent = [](double x) { return x == 0 ? -1000 : std::ilogb(x); };
    double plain = addend;
    for (unsigned k = 0; k < depth; ++k)
      plain += a[row][k] * right(k);
    if (!std::isfinite(plain))
      return canonical(float(plain));
    int largest = exponent(addend);
    for (unsigned k = 0; k < depth; ++k)
      largest = std::max(largest, exponent(a[row][k]) + exponent(right(k)));
    double sum = std::trunc(std::ldexp(double(addend), 25 - largest));
    for (unsigned k = 0; k < depth; ++k)
      sum += std::trunc(std::ldexp(a[row][k] * right(k), 25 - largest));
    sum = std::ldexp(sum, largest - 25) + 0.0;
    return std::abs(sum) >= 0x1p128
               ? float(sum)
               : std::bit_cast<float>(narrow(sum, singleFormat, TowardZero));
  }

  /// The same for eight columns at once, where f32 has the range for it.
  void sumEight(unsigned row, unsigned group, float *sums) const {
    using Floats = float __attribute__((vector_size(32)));
    using Ints = int32_t __attribute__((vector_size(32)));
    using Doubles = double __attribute__((vector_size(64)));
    using Longs = int64_t __attribute__((vector_size(64)));
    Floats addends, right;
    std::memcpy(&addends, sums, 32);
    // The bits of positive floats are in their order, with NaN the greatest.
    Ints largest = Ints(addends) & 0x7F800000;
    for (unsigned k = 0; k < depth; ++k) {
      std::memcpy(&right, b[group][k], 32);
      Ints scale = Ints(Floats(Ints(right) & 0x7F800000) * binade(a[row][k])) &
                   0x7FFFFFFF;
      largest = scale > largest ? scale : largest;
    }
    Ints isUsual = (largest > 40 << 23) & (largest < 240 << 23);
    Floats up = Floats((((254 << 23) - largest) & isUsual) + (25 << 23));
    Ints parts[2] = {
        __builtin_convertvector(Floats(Ints(addends) & isUsual) * up, Ints),
        {}};
    Ints greatest = Ints(addends) & 0x7FFFFFFF;
    for (unsigned k = 0; k < depth; ++k) {
      std::memcpy(&right, b[group][k], 32);
      Ints term = Ints(right * a[row][k]), size = term & 0x7FFFFFFF;
      Ints fits = isUsual & (size - largest < 2 << 23);
      parts[k % 2] += __builtin_convertvector(Floats(term & fits) * up, Ints);
      greatest = size > greatest ? size : greatest;
    }
    Doubles total = __builtin_convertvector(parts[0], Doubles) +
                    __builtin_convertvector(parts[1], Doubles);
    Floats results = __builtin_convertvector(
                         Doubles(Longs(total) & -(int64_t(1) << 29)), Floats) /
                     up;
    std::memcpy(sums, &results, 32);
    // A subnormal factor has no part in `largest`.
    Ints isRare = (~isUsual & ((greatest | largest) != 0)) |
                  (greatest - largest >= 2 << 23);
    for (unsigned i = 0; i < 8; ++i)
      if (isRare[i])
        sums[i] = sumOne(row, 8 * group + i, addends[i]);
  }

  /// Adds to the f32 fragments in `from`, or to zero if that is empty.
  void accumulate(Warp &warp, const std::vector<Slot> &to,
                  const std::vector<Slot> &from) const {
    for (unsigned i = 0; i < to.size(); i += 2) {
      // Two registers hold eight rows of eight columns.
      std::array<Taint, 2> taints{};
      float sums[64] = {};
      for (unsigned j = 0; j < 2 && !from.empty(); ++j) {
        taints[j] = warp.taints[from[i + j]];
        for (unsigned lane = 0; lane < 32; ++lane)
          sums[2 * lane + j] =
              std::bit_cast<float>(warp.rows[from[i + j]][lane]);
      }
      for (unsigned row = 0; row < 8; ++row)
        sumEight(i % 4 * 4 + row, i / 4, sums + 8 * row);
      for (unsigned j = 0; j < 2; ++j) {
        for (unsigned lane = 0; lane < 32; ++lane)
          warp.rows[to[i + j]][lane] =
              std::bit_cast<uint32_t>(sums[2 * lane + j]);
        warp.taints[to[i + j]] = spread(taints[j], i + j);
      }
    }
  }

  /// The same for s32, or for pairs of f16, where nothing is cut off.
  void accumulateExactly(Warp &warp, Type type, bool saturates,
                         const std::vector<Slot> &to,
                         const std::vector<Slot> &from) const {
    unsigned count = 32 / type.bits;
    for (unsigned i = 0; i < to.size(); ++i) {
      Taint taint = from.empty() ? Taint{} : warp.taints[from[i]];
      Row words{};
      for (unsigned part = 0; part < count; ++part) {
        unsigned element = i * count + part;
        for (unsigned lane = 0; lane < 32; ++lane) {
          uint32_t addend =
              from.empty() ? 0 : warp.rows[from[i]][lane] >> 16 * part;
          double sum =
              type == f16 ? widenHalf(addend) : double(int32_t(addend));
          for (unsigned k = 0; k < depth; ++k)
            sum += double(a[lane / 4 + element / 2 % 2 * 8][k]) *
                   b[element / 4][k][lane % 4 * 2 + element % 2];
          words[lane] |=
              type == f16
                  ? narrow(sum, halfFormat) << 16 * part
                  : int64_t(saturates
                                ? std::clamp<double>(sum, INT32_MIN, INT32_MAX)
                                : sum);
        }
        taint = spread(taint, element);
      }
      warp.rows[to[i]] = words;
      warp.taints[to[i]] = taint;
    }
  }

  void run(Warp &warp, Type type, bool saturates, const std::vector<Slot> &to,
           const std::vector<Slot> &from) const {
    warp.block->counts.multiplyAdds += 16 * columns * depth;
    type == f32 ? accumulate(warp, to, from)
                : accumulateExactly(warp, type, saturates, to, from);
  }

  void spoil(bool &flag, uint32_t statement) {
    flag = true;
    origin = statement;
  }

  /// The taint of an element of the result, given that of its addend.
  Taint spread(Taint taint, unsigned element) const {
    taint.partly = 0;
    for (unsigned lane = 0; origin && lane < 32; ++lane)
      if (undefinedRows[lane / 4 + element / 2 % 2 * 8] ||
          undefinedColumns[element / 4 * 8 + lane % 4 * 2 + element % 2])
        taint = {taint.lanes | 1U << lane, 0, *origin};
    return taint;
  }

  Type factors;
  unsigned columns, depth, perWord;
  /// `b` is in groups of eight columns.
  float a[16][32], b[32][32][8];
  std::array<bool, 16> undefinedRows{};
  std::array<bool, 256> undefinedColumns{};
  std::optional<uint32_t> origin;
};

/// Takes the types of the result and the factors.
std::pair<Type, Type> takeTypes(Decoder &d) {
  Type sums = d.takeType(), factors = d.takeType();
  d.require(d.takeType() == factors);
  d.require(factors == s8 ? sums == s32
            : factors == f16
                ? sums == f32 || sums == f16
                : sums == f32 && (factors == bf16 || factors == tf32));
  return {sums, factors};
}

std::vector<Slot> takeFragment(Decoder &d, size_t operand, unsigned count,
                               bool isResult = false) {
  std::vector<Slot> slots;
  for (const Operand &item : d.getItems(d.operand(operand), count))
    slots.push_back(isResult ? d.result(item, b32) : d.source(item, b32));
  return slots;
}

void expectWholeWarp(const Warp &warp, Mask lanes) {
  if (lanes != allLanes)
    warp.fail(IllegalInstruction, *Each{lanes},
              "this needs all 32 threads of a warp");
}

void multiply(Decoder &d) {
  Extents shape = d.takeShape();
  d.expect("row");
  d.expect("col");
  auto [sums, factors] = takeTypes(d);
  d.require(d.takeType() == sums);
  bool saturates = sums == s32 && d.take("satfinite");
  unsigned depth = shape[2], words = depth * factors.bits / 128;
  d.require(shape[0] == 16 && shape[1] == 8 &&
            (depth * factors.bits == 128 || depth * factors.bits == 256));
  d.needs(factors == f16 && depth == 8 ? 75 : 80);
  std::vector<Slot> to = takeFragment(d, 0, sums.bits / 8, true),
                    left = takeFragment(d, 1, 2 * words),
                    right = takeFragment(d, 2, words),
                    from = takeFragment(d, 3, sums.bits / 8);
  d.actTogether([=, sums = sums, factors = factors](Warp &warp, Mask lanes) {
    expectWholeWarp(warp, lanes);
    Product product(factors, 8, depth);
    product.readLeft(warp, left);
    product.readRight(warp, right);
    product.run(warp, sums, saturates, to, from);
  });
}

/// Marks the registers of a `wgmma` as in flight.
void issue(Warp &warp, const std::vector<Slot> &sums,
           const std::vector<Slot> &left, bool adds) {
  if (warp.block->warps.size() <= (warp.index | 3))
    warp.fail(IllegalInstruction, 0,
              "this needs all four warps of a warpgroup");
  auto expectFence = [&](uint32_t fence) {
    if (fence > warp.productFences)
      warp.fail(
          LaunchFailed, 0,
          "no wgmma.fence comes between this and the writes to its registers");
  };
  expectFence(1);
  uint32_t number = ++warp.productsIssued;
  for (Slot slot : left) {
    expectFence(warp.flights[slot].fence);
    if (warp.flights[slot].awaited > warp.productsDone)
      warp.fail(LaunchFailed, 0,
                "this reads a register of a wgmma that no wait has covered");
    warp.flights[slot].holding = number;
  }
  for (Slot slot : sums) {
    if (adds)
      expectFence(warp.flights[slot].fence);
    warp.flights[slot].awaited = warp.flights[slot].summing = number;
    warp.flights[slot].fence = 0;
  }
}

void multiplyInGroup(Decoder &d) {
  d.needsHopper();
  d.kernel.hasAsyncProxy = d.kernel.hasGroupProducts = true;
  Extents shape = d.takeShape();
  auto [sums, factors] = takeTypes(d);
  bool saturates = sums == s32 && d.take("satfinite");
  unsigned columns = shape[1], depth = shape[2];
  d.require(shape[0] == 64 && columns && columns <= 256 && columns % 8 == 0 &&
            depth * factors.bits == 256);
  std::vector<Slot> to = takeFragment(d, 0, columns * sums.bits / 64, true),
                    left;
  if (d.operand(1).kind == Operand::Vector)
    left = takeFragment(d, 1, 4);
  Slot leftTile = left.empty() ? d.source(1, b64) : 0,
       rightTile = d.source(2, b64);
  Slot addsSlot = d.source(3, pred);
  size_t next = 4;
  int64_t sign = 1;
  for (; factors != s8 && next < 6; ++next)
    sign *= int64_t(d.getInteger(next));
  d.require(sign == 1 || sign == -1);
  bool transposesLeft =
      factors.bits == 16 && left.empty() && d.getInteger(next++);
  bool transposesRight = factors.bits == 16 && d.getInteger(next);

  d.actTogether([=, sums = sums, factors = factors](Warp &warp, Mask lanes) {
     expectWholeWarp(warp, lanes);
     auto getDescriptor = [&](Slot slot) {
       return warp.getUniform(slot, lanes, "the descriptor") |
              uint64_t(warp.getUniform(slot + 1, lanes, "the descriptor"))
                  << 32;
     };
     bool adds = warp.getUniform(addsSlot, lanes, "scale-d") & 1;
     issue(warp, to, left, adds);
     Product product(factors, columns, depth);
     if (left.empty())
       product.readShared(warp, getDescriptor(leftTile), true, transposesLeft);
     product.readLeft(warp, left);
     product.readShared(warp, getDescriptor(rightTile), false, transposesRight);
     for (unsigned i = 0; sign < 0 && i < 16 * depth; ++i)
       product.a[i / depth][i % depth] *= -1;
     product.run(warp, sums, saturates, to, adds ? to : std::vector<Slot>());
   }).isGroupProduct = true;
}

void awaitProducts(Decoder &d) {
  d.needsHopper();
  d.actTogether([left = d.getInteger(0)](Warp &warp, Mask lanes) {
    Ordering &ordering = warp.block->ordering;
    for (; warp.productGroups.size() > left; warp.productGroups.pop_front()) {
      auto [last, time] = warp.productGroups.front();
      warp.productsDone = last;
      ordering.await(warp, lanes,
                     ordering.getAgent(warp, Ordering::GroupProducts), time);
    }
  });
}

} // namespace

void ptx::addMatrixOpcodes(Opcodes &opcodes) {
  opcodes.insert({{"mma.sync.aligned", multiply},
                  {"wgmma.mma_async.sync.aligned", multiplyInGroup},
                  {"wgmma.wait_group.sync.aligned", awaitProducts}});
  opcodes["wgmma.fence.sync.aligned"] = [](Decoder &d) {
    d.needsHopper();
    d.actTogether([](Warp &warp, Mask) { ++warp.productFences; });
  };
  opcodes["wgmma.commit_group.sync.aligned"] = [](Decoder &d) {
    d.needsHopper();
    d.actTogether([](Warp &warp, Mask) {
      warp.productGroups.push_back(
          {warp.productsIssued, warp.block->ordering.tick()});
    });
  };
}
