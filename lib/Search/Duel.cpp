#include "Luminal/Search/Duel.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;

constexpr size_t kMostRounds = 12;
/// A ratio nearer to 1 than this is a tie, however steady.
constexpr double kTie = 0.995;

double mlir::luminal::median(std::vector<double> values) {
  llvm::sort(values);
  return values[(values.size() - 1) / 2];
}

double mlir::luminal::lowerQuartile(std::vector<double> values) {
  llvm::sort(values);
  return values[(values.size() - 1) / 4];
}

double mlir::luminal::interquartileMean(std::vector<double> values) {
  if (values.size() < 4)
    return median(values);
  llvm::sort(values);
  size_t quarter = values.size() / 4;
  auto middle = ArrayRef(values).drop_front(quarter).drop_back(quarter);
  return std::accumulate(middle.begin(), middle.end(), 0.0) /
         static_cast<double>(middle.size());
}

static std::vector<bool> findOwn(ArrayRef<int64_t> kernels,
                                 ArrayRef<int64_t> others) {
  std::multiset<int64_t> unmatched(others.begin(), others.end());
  std::vector<bool> own;
  for (int64_t kernel : kernels)
    own.push_back(unmatched.extract(kernel).empty());
  return own;
}

static double sumOwn(ArrayRef<double> seconds, const std::vector<bool> &own) {
  double sum = 0;
  for (auto [time, isOwn] : llvm::zip(seconds, own))
    sum += isOwn ? time : 0;
  return sum;
}

Duel::Duel(ArrayRef<int64_t> challengerKernels,
           ArrayRef<int64_t> incumbentKernels, bool thorough)
    : challengerOwn(findOwn(challengerKernels, incumbentKernels)),
      incumbentOwn(findOwn(incumbentKernels, challengerKernels)),
      thorough(thorough) {}

void Duel::addRound(ArrayRef<double> challenger, ArrayRef<double> incumbent) {
  auto total = [](ArrayRef<double> seconds) {
    return std::accumulate(seconds.begin(), seconds.end(), 1e-12);
  };
  double ours = sumOwn(challenger, challengerOwn);
  double theirs = sumOwn(incumbent, incumbentOwn);
  if (ours == 0 || theirs == 0) {
    ours = total(challenger);
    theirs = total(incumbent);
  }
  challengerSeconds.push_back(ours);
  incumbentSeconds.push_back(theirs);
  ratios.push_back(ours / theirs);
  shares.push_back(theirs / total(incumbent));
}

size_t Duel::countWins() const {
  return llvm::count_if(ratios, [](double ratio) { return ratio < 1; });
}

bool Duel::isDecided() const {
  size_t rounds = ratios.size();
  if (rounds == 0)
    return false;
  // A sign test: chance alone wins n rounds in a row once in 2^n duels.
  if (*llvm::max_element(ratios) < 0.97 && rounds >= (thorough ? 8 : 5))
    return true;
  // The nearer the challenger is, the more rounds it takes to drop it.
  constexpr std::array kDropAbove = {1.4, 1.1, 1.04, 1.01};
  size_t step = thorough ? (rounds - 1) / 2 : rounds - 1;
  double bar = step < kDropAbove.size() ? kDropAbove[step] : kTie;
  return median(ratios) > bar || rounds >= (thorough ? 2 : 1) * kMostRounds;
}

double Duel::getRatio() const {
  double ratio = median(ratios);
  // A busy spell can favour one side for several rounds, so a win must also
  // show in the quiet rounds of both.
  if (ratio < 1)
    ratio = std::clamp(lowerQuartile(challengerSeconds) /
                           lowerQuartile(incumbentSeconds),
                       ratio, 1.0);
  size_t rounds = ratios.size();
  // Few rounds, as at the end of the budget, need a wide margin.
  bool isClear = rounds >= 5 ? ratio < kTie && 4 * countWins() >= 3 * rounds
                             : *llvm::max_element(ratios) < 0.8;
  if (!isClear)
    ratio = std::max(ratio, 1.0);
  return 1 + median(shares) * (ratio - 1);
}
