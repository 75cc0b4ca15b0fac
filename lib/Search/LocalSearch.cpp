#include "RegionText.h"
#include "Strategy.h"

using namespace mlir;
using namespace mlir::luminal;

/// Candidates that are built together. It does not follow the machine's cores,
/// since a replay must propose the same ones everywhere.
constexpr size_t kBatch = 4;
/// Neighbours that the cost model ranks for one batch.
constexpr unsigned kDrawn = 24;
/// Draws in a row that give nothing new before the search gives up.
constexpr unsigned kPatience = 8;

/// The best trial with fewer kernels than the incumbent, if it is in reach. A
/// cut is one step, but the tiles that make it needless are several, so such a
/// program needs a search of its own to catch up.
static const Trial *findFusedRival(ArrayRef<const Trial *> ranking) {
  constexpr double kReach = 2.5;
  const Trial &incumbent = *ranking.front();
  for (const Trial *trial : ranking)
    if (countKernels(trial->candidate) < countKernels(incumbent.candidate) &&
        trial->outcome.seconds < kReach * incumbent.outcome.seconds)
      return trial;
  return nullptr;
}

namespace {

class LocalSearch : public Strategy {
public:
  LocalSearch(Extractor &extractor, const Candidate &start, uint64_t seed)
      : extractor(extractor), start(extractor.replay(start.choices)),
        bestModelled(start.seconds), random(seed) {
    seen.insert(fingerprint(start.region.get()));
  }

  std::vector<Candidate> propose(ArrayRef<const Trial *> ranking,
                                 function_ref<bool()> isLate) override {
    for (unsigned attempt = 0; attempt < kPatience && !isLate(); ++attempt) {
      std::vector<Candidate> batch = combineGains(ranking);
      select(draw(ranking, attempt), batch);
      batchSize = batch.size();
      if (!batch.empty())
        return batch;
    }
    return {};
  }

private:
  /// A position below `size`, where each is passed over with this chance. The
  /// standard distributions differ between libraries, so none is used.
  size_t drawRank(size_t size, unsigned percentOnward) {
    size_t rank = 0;
    while (rank + 1 < size && random() % 100 < percentOnward)
      ++rank;
    return rank;
  }

  void offer(Candidate candidate, std::vector<Candidate> &batch) {
    if (!std::isfinite(candidate.seconds) ||
        candidate.seconds > kHopeless * bestModelled ||
        !seen.insert(fingerprint(*candidate.region)).second)
      return;
    batch.push_back(std::move(candidate));
    ++proposed;
  }

  /// The incumbent with the changes of each other member of the last batch that
  /// beat their parent, since gains in different kernels add up.
  std::vector<Candidate> combineGains(ArrayRef<const Trial *> ranking) {
    std::vector<Candidate> batch;
    auto firstOfBatch = static_cast<int64_t>(proposed - batchSize + 1);
    for (size_t i = 1; i < ranking.size(); ++i) {
      const Trial &trial = *ranking[i];
      if (trial.ordinal < firstOfBatch ||
          countKernels(trial.candidate) !=
              countKernels(ranking.front()->candidate) ||
          trial.outcome.seconds >= parentSeconds)
        continue;
      Choices choices = ranking.front()->candidate.choices;
      for (const auto &[question, answer] : trial.candidate.choices) {
        auto old = parentChoices.find(question);
        if (old == parentChoices.end() || old->second != answer)
          choices[question] = answer;
      }
      offer(extractor.replay(choices), batch);
    }
    return batch;
  }

  /// Neighbours of the incumbent, or at times of a runner-up. Each `attempt`
  /// looks further afield.
  std::vector<Candidate> draw(ArrayRef<const Trial *> ranking,
                              unsigned attempt) {
    unsigned count = kDrawn << std::min(attempt, 2U);
    if (ranking.empty())
      return extractor.neighbours(start, start.kernelSeconds, count, random);
    const Trial *fused = findFusedRival(ranking);
    bool staysFused = fused && attempt == 0 && random() % 5 < 2;
    const Trial &parent =
        staysFused ? *fused
                   : *ranking[drawRank(ranking.size(), attempt ? 70 : 25)];
    // A cached winner may not be what its choices give in this build.
    const Candidate &base = parent.ordinal ? parent.candidate : start;
    ArrayRef<double> weights = parent.outcome.kernelSeconds;
    if (weights.size() != base.kernelSeconds.size())
      weights = base.kernelSeconds;
    parentChoices = base.choices;
    parentSeconds = parent.outcome.seconds;
    std::vector<Candidate> pool =
        extractor.neighbours(base, weights, count, random);
    if (staysFused)
      llvm::erase_if(pool, [&](const Candidate &candidate) {
        return countKernels(candidate) > countKernels(base);
      });
    return pool;
  }

  /// Mostly the cheapest by the model, but every fourth from anywhere in the
  /// list, since the model is rough.
  void select(std::vector<Candidate> pool, std::vector<Candidate> &batch) {
    for (const Candidate &candidate : pool)
      bestModelled = std::min(bestModelled, candidate.seconds);
    while (!pool.empty() && batch.size() < kBatch) {
      size_t rank = 0;
      if (proposed >= 2)
        rank = proposed % 4 == 3 ? random() % pool.size()
                                 : drawRank(pool.size(), 75);
      offer(std::move(pool[rank]), batch);
      pool.erase(pool.begin() + static_cast<ptrdiff_t>(rank));
    }
  }

  Extractor &extractor;
  Candidate start;
  double bestModelled;
  std::mt19937_64 random;
  std::set<std::string> seen;
  /// Proposal n, counted from 1, is the trial with that ordinal.
  size_t proposed = 0;
  /// The size of the last batch, and the candidate that it was drawn around.
  size_t batchSize = 0;
  Choices parentChoices;
  double parentSeconds = 0;
};

} // namespace

std::unique_ptr<Strategy>
mlir::luminal::createLocalSearch(Extractor &extractor, const Candidate &start,
                                 uint64_t seed) {
  return std::make_unique<LocalSearch>(extractor, start, seed);
}
