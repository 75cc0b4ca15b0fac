#include "Luminal/Dialect/Index.h"
#include "mlir/IR/MLIRContext.h"
#include "gtest/gtest.h"

#include <random>

using namespace mlir;
using namespace mlir::luminal;

namespace {

int64_t valueAt(const Index &index, ArrayRef<int64_t> point) {
  return index
      .substitute([&](const Index::Part &part) { return point[part.value]; })
      .constant();
}

TEST(Index, ReshapesThatUndoEachOtherCancel) {
  Index x = Index::variable(0, 120);
  Index flat = Index::flatten({x.floorDiv(20), x.floorDiv(4).mod(5), x.mod(4)},
                              {6, 5, 4});
  EXPECT_EQ(flat, x);
}

TEST(Index, DigitsComeBackOutOfAPosition) {
  Index high = Index::variable(0, 9), low = Index::variable(1, 16);
  EXPECT_EQ((high * 16 + low).floorDiv(16), high);
  EXPECT_EQ((high * 16 + low).mod(16), low);
  EXPECT_EQ((high * 16 + low).floorDiv(32), high.floorDiv(2));
}

TEST(Index, KeepsADivisionThatRangesDoNotRemove) {
  Index sum = Index::variable(0, 9) * 16 + Index::variable(1, 17);
  EXPECT_EQ(sum.floorDiv(16).stride(1), std::nullopt);
  EXPECT_EQ(valueAt((sum + -20).floorDiv(16), {0, 3}), -2);
}

TEST(Index, RandomExpressionsKeepTheirValuesAndRanges) {
  constexpr std::array<int64_t, 3> kExtents{4, 6, 9};
  std::mt19937_64 engine(1); // NOLINT(bugprone-random-generator-seed)
  auto below = [&](int64_t n) { return static_cast<int64_t>(engine() % n); };
  for (int round = 0; round < 3000; ++round) {
    std::array<int64_t, 3> point{};
    std::vector<std::pair<Index, int64_t>> known;
    for (unsigned i = 0; i < point.size(); ++i) {
      point[i] = below(kExtents[i]);
      known.emplace_back(Index::variable(i, kExtents[i]), point[i]);
    }
    for (int step = 0; step < 12; ++step) {
      auto [a, x] = known[below(std::ssize(known))];
      auto [b, y] = known[below(std::ssize(known))];
      int64_t n = 1 + below(12), m = below(19) - 6;
      if (int64_t kind = below(4); kind == 0)
        known.emplace_back(a.floorDiv(n), llvm::divideFloorSigned(x, n));
      else if (kind == 1)
        known.emplace_back(a.mod(n), llvm::mod(x, n));
      else if (kind == 2)
        known.emplace_back(a * m + b, x * m + y);
      else
        known.emplace_back(a + m, x + m);
      const auto &[index, value] = known.back();
      ASSERT_EQ(valueAt(index, point), value) << round;
      ASSERT_LE(index.range().low, value) << round;
      ASSERT_GE(index.range().high, value) << round;
    }
  }
}

} // namespace
