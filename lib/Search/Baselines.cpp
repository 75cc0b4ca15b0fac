// Beam and random search, which the tree search is compared with.

#include "RegionText.h"
#include "Strategy.h"

using namespace mlir;
using namespace mlir::luminal;

/// Draws in a row that give nothing new before a search gives up.
constexpr unsigned kPatience = 8;

namespace {

/// Proposes the new programs among those that `draw` gives.
class Baseline : public Strategy {
public:
  explicit Baseline(const StrategySetup &setup)
      : extractor(setup.extractor),
        start(extractor.outline(setup.start.choices)),
        usesPrior(setup.usesPrior), batchSize(setup.batchSize),
        random(setup.seed), seen{fingerprint(setup.start.region.get())} {}

  std::vector<Candidate> propose(ArrayRef<const Trial *> ranking,
                                 function_ref<bool()> isLate) final {
    std::vector<Candidate> batch;
    for (unsigned attempt = 0;
         attempt < kPatience && batch.empty() && !isLate(); ++attempt) {
      std::vector<Outline> pool = draw(ranking);
      if (usesPrior)
        llvm::stable_sort(pool, [](const Outline &a, const Outline &b) {
          return a.seconds < b.seconds;
        });
      for (const Outline &program : pool) {
        if (batch.size() == batchSize || !std::isfinite(program.seconds) ||
            (usesPrior && program.seconds > kHopeless * start.seconds))
          continue;
        Candidate candidate = extractor.replay(program.choices);
        if (seen.insert(fingerprint(*candidate.region)).second)
          batch.push_back(std::move(candidate));
      }
    }
    return batch;
  }

protected:
  virtual std::vector<Outline> draw(ArrayRef<const Trial *> ranking) = 0;

  Extractor &extractor;
  Outline start;
  bool usesPrior;
  size_t batchSize;
  std::mt19937_64 random;

private:
  std::set<std::string> seen;
};

class BeamSearch : public Baseline {
public:
  using Baseline::Baseline;

private:
  struct Member {
    Choices choices;
    std::vector<double> kernelSeconds;
  };

  std::vector<Outline> draw(ArrayRef<const Trial *> ranking) override {
    constexpr size_t kWidth = 4;
    if (beam.empty())
      for (const Trial *trial : llvm::reverse(ranking.take_front(kWidth)))
        beam.push_back(
            {trial->candidate.choices,
             keepRunKernels(trial->candidate, trial->outcome.kernelSeconds)});
    if (beam.empty())
      beam.push_back({start.choices, {}});
    Member member = beam.pop_back_val();
    std::vector<Outline> pool;
    for (Move &move : extractor.moves(member.choices,
                                      {.weights = member.kernelSeconds,
                                       .count = kDrawn,
                                       .usesModel = usesPrior},
                                      random))
      pool.push_back(std::move(move.result));
    return pool;
  }

  /// The members of this generation that are still to be expanded, best last.
  SmallVector<Member, 4> beam;
};

class RandomSearch : public Baseline {
public:
  using Baseline::Baseline;

private:
  std::vector<Outline> draw(ArrayRef<const Trial *>) override {
    std::vector<Outline> pool;
    for (size_t i = 0; i < (usesPrior ? kDrawn : batchSize); ++i) {
      Candidate candidate = extractor.random(random);
      pool.push_back({.choices = std::move(candidate.choices),
                      .seconds = candidate.seconds});
    }
    return pool;
  }
};

} // namespace

std::unique_ptr<Strategy>
mlir::luminal::createBeamSearch(const StrategySetup &setup) {
  return std::make_unique<BeamSearch>(setup);
}

std::unique_ptr<Strategy>
mlir::luminal::createRandomSearch(const StrategySetup &setup) {
  return std::make_unique<RandomSearch>(setup);
}
