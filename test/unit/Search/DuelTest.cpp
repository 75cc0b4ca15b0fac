#include "Luminal/Search/Duel.h"

#include <gmock/gmock.h>

using namespace mlir::luminal;

/// Feeds these ratios, again and again, until the duel is decided.
static int play(Duel &duel, const std::vector<double> &ratios) {
  int rounds = 0;
  while (!duel.isDecided())
    duel.addRound({ratios[rounds++ % ratios.size()]}, {1.0});
  return rounds;
}

TEST(Duel, DropsAClearLoserAfterOneRound) {
  Duel duel({1}, {2}, /*thorough=*/false);
  EXPECT_EQ(play(duel, {2.0}), 1);
  EXPECT_NEAR(duel.getRatio(), 2, 1e-9);
}

TEST(Duel, TakesLongerOverANarrowWinThanAWideOne) {
  Duel wide({1}, {2}, false), narrow({1}, {2}, false);
  EXPECT_LT(play(wide, {0.7}), play(narrow, {0.97, 0.98, 0.97, 0.96, 1.3}));
  EXPECT_NEAR(wide.getRatio(), 0.7, 1e-9);
  EXPECT_NEAR(narrow.getRatio(), 0.97, 1e-9);
}

TEST(Duel, NoiseIsNoWin) {
  Duel duel({1}, {2}, false);
  play(duel, {0.8, 1.2, 0.9, 1.1, 0.95});
  EXPECT_GE(duel.getRatio(), 1);
}

TEST(Duel, IgnoresTheNoiseOfSharedKernels) {
  Duel duel({7, 1}, {7, 2}, false);
  while (!duel.isDecided())
    duel.addRound({12.0, 0.5}, {9.0, 1.0});
  EXPECT_NEAR(duel.getRatio(), 0.95, 1e-9);
}

TEST(Duel, BusySpellOfTheIncumbentIsNoWin) {
  Duel duel({1}, {2}, false);
  for (double incumbent : {1.0, 2.0, 3.0, 2.0, 0.98, 2.5, 2.0, 3.0})
    duel.addRound({1.0}, {incumbent});
  EXPECT_NEAR(duel.getRatio(), 1, 1e-9);
}
