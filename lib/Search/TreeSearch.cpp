// Monte Carlo tree search. Few programs can be measured, so there are no random
// playouts: each step descends by PUCT, adds one program and measures it.

#include "RegionText.h"
#include "SearchTree.h"
#include "Strategy.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::luminal;

constexpr int64_t kNone = SearchTree::kNone;
/// Steps in a row that give nothing new before the search gives up.
constexpr unsigned kPatience = 48;

namespace {

struct LevelPolicy {
  /// What further moves may gain below a move of this level, as a part of the
  /// time of the kernels that it brought in.
  double promise;
  /// Moves that are drawn at a time, and empty draws that end a node's moves.
  unsigned drawn, misses;
};

constexpr std::array<LevelPolicy, 3> kPolicies = {
    {{0.3, 3, 3}, {0.1, 8, 3}, {0.01, kDrawn, 2}}};

const LevelPolicy &policyOf(MoveLevel level) {
  return kPolicies[llvm::to_underlying(level)];
}

class TreeSearch : public Strategy {
public:
  explicit TreeSearch(const StrategySetup &setup);

  std::vector<Candidate> propose(ArrayRef<const Trial *> ranking,
                                 function_ref<bool()> isLate) override;
  void observe(const Trial &trial) override;
  std::string save() const override { return tree.print(); }

private:
  /// A node and a level of moves from it.
  using Source = std::pair<int64_t, MoveLevel>;

  int64_t getBest() const { return tree.below(kNone).best; }
  double getBestScore(int64_t node) const {
    return tree[tree.below(node).best].score;
  }
  int64_t countChildren(int64_t node, MoveLevel level) const {
    return llvm::count_if(tree.below(node).children, [&](int64_t child) {
      return tree[child].level == level;
    });
  }
  bool isDry(int64_t node, MoveLevel level) const {
    auto found = misses.find({node, level});
    return found != misses.end() && found->second >= policyOf(level).misses;
  }
  bool isSpent(int64_t node) const;

  void step();
  void addSecondChoice();
  bool addGraft();
  bool addStructure();
  bool wantsStart(int64_t structure) const;
  int64_t select(int64_t node) const;
  void expand(int64_t node, MoveLevel level);
  std::vector<Move> drawMoves(int64_t base, std::optional<MoveLevel> level,
                              unsigned count);
  double predict(const Outline &from, const Outline &to) const;
  void learn(int64_t position);
  bool add(int64_t parent, int64_t base, Move move);

  Extractor &extractor;
  bool usesPrior;
  size_t batchSize;
  std::mt19937_64 random;
  SearchTree tree;
  /// The node of each trial.
  std::vector<int64_t> trials;
  std::set<uint32_t> knownMoves, knownPrograms;
  std::map<Source, unsigned> misses;
  /// What each answer has done to the time, anywhere in the tree: the sum of
  /// the relative changes, and their count.
  std::map<Change::value_type, std::pair<double, int64_t>> effects;
  /// Nodes whose gain the best program may lack.
  std::vector<int64_t> donors;

  // Of the batch that is being proposed.
  std::vector<Candidate> batch;
  std::map<Source, std::vector<Move>> pools;
};

} // namespace

static uint32_t identify(const Candidate &candidate) {
  return static_cast<uint32_t>(
      llvm::xxh3_64bits(fingerprint(candidate.region.get())));
}

TreeSearch::TreeSearch(const StrategySetup &setup)
    : extractor(setup.extractor), usesPrior(setup.usesPrior),
      batchSize(setup.batchSize), random(setup.seed),
      tree(SearchTree::parse(setup.saved)) {
  uint32_t program = identify(setup.start);
  int64_t first = kNone;
  for (int64_t position = 0; position < tree.size(); ++position) {
    knownMoves.insert(tree[position].move);
    knownPrograms.insert(tree[position].program);
    learn(position);
    if (tree[position].program == program && tree[position].passed())
      first = position;
  }
  if (first == kNone) {
    // Without the start, the saved times have no common scale with new ones.
    tree = {};
    knownMoves.clear();
    knownPrograms = {program};
    effects.clear();
    Outline start = extractor.outline(setup.start.choices);
    first = tree.add({.change = findChange({}, start.choices),
                      .program = program,
                      .kernels = start.kernels,
                      .kernelSeconds = start.kernelSeconds});
  }
  trials.push_back(first);
}

void TreeSearch::observe(const Trial &trial) {
  int64_t position = trials[trial.ordinal];
  if (trial.outcome.kind == Outcome::Kind::Unavailable)
    return;
  bool isNew = !tree[position].isMeasured();
  double score = trial.outcome.passed() ? scoreOf(trial) : SearchTree::kFailed;
  if (trial.ordinal == 0 && trials.size() == 1 && tree[position].passed() &&
      trial.outcome.passed())
    tree.rescale(score / tree[position].score);
  tree.setScore(position, score,
                keepRunKernels(trial.candidate, trial.outcome.kernelSeconds));
  if (isNew) {
    learn(position);
    donors.push_back(position);
  }
}

void TreeSearch::learn(int64_t position) {
  const SearchTree::Node &node = tree[position];
  if (node.level != MoveLevel::Knob || node.base == kNone ||
      !tree[node.base].passed())
    return;
  double effect = std::clamp(node.score / tree[node.base].score - 1, -0.2, 0.4);
  for (const auto &answer : node.change) {
    auto &[sum, count] = effects[answer];
    sum += effect / static_cast<double>(node.change.size());
    ++count;
  }
}

/// The expected relative change of the time: half of what the model says, and
/// what the same answers did elsewhere.
double TreeSearch::predict(const Outline &from, const Outline &to) const {
  /// Puts an answer that made no difference behind those not yet tried.
  constexpr double kFamiliar = 0.01;
  double change = usesPrior ? (to.seconds / from.seconds - 1) / 2 : 0;
  for (const auto &answer : findChange(from.choices, to.choices))
    if (auto found = effects.find(answer); found != effects.end())
      change += kFamiliar +
                found->second.first / static_cast<double>(found->second.second);
  return change;
}

/// The most promising first.
std::vector<Move> TreeSearch::drawMoves(int64_t base,
                                        std::optional<MoveLevel> level,
                                        unsigned count) {
  // What a rival shares with the best program is tuned there.
  constexpr double kShared = 0.05;
  std::vector<double> weights = tree[base].kernelSeconds;
  if (int64_t best = getBest(); best != base)
    for (auto [kernel, weight] : llvm::zip(tree[base].kernels, weights))
      weight *= llvm::is_contained(tree[best].kernels, kernel) ? kShared : 1;
  Outline from = extractor.outline(tree.getChoices(base));
  auto isKnown = [&](uint32_t id) { return knownMoves.contains(id); };
  std::vector<std::pair<double, Move>> ranked;
  for (Move &move : extractor.moves(
           from.choices, {level, weights, count, usesPrior, isKnown}, random))
    ranked.emplace_back(predict(from, move.result), std::move(move));
  llvm::stable_sort(ranked, llvm::less_first());
  std::vector<Move> moves;
  for (Move &move : llvm::make_second_range(ranked))
    moves.push_back(std::move(move));
  return moves;
}

/// Puts the result of `move` into the tree and the batch, if it is new.
bool TreeSearch::add(int64_t parent, int64_t base, Move move) {
  knownMoves.insert(move.id);
  // A structure is judged by few programs, so its first should be a good one.
  if (move.level == MoveLevel::Structure && usesPrior)
    move.result = extractor.refine(move.result, tree[base].kernels);
  Candidate candidate = extractor.replay(move.result.choices);
  uint32_t program = identify(candidate);
  if (!std::isfinite(candidate.seconds) ||
      !knownPrograms.insert(program).second)
    return false;
  trials.push_back(
      tree.add({.parent = parent,
                .base = base,
                .level = move.level,
                .change = findChange(tree.getChoices(base), candidate.choices),
                .move = move.id,
                .program = program,
                .kernels = std::move(move.result.kernels),
                .kernelSeconds = std::move(move.result.kernelSeconds)}));
  batch.push_back(std::move(candidate));
  return true;
}

/// Adds one move. A structure or a start changes the best program below `node`,
/// which keeps what has been gained in the other kernels.
void TreeSearch::expand(int64_t node, MoveLevel level) {
  int64_t base = level == MoveLevel::Knob ? node : tree.below(node).best;
  std::vector<Move> &pool = pools[{node, level}];
  // Most of a batch comes from the best program, and the rest one at a time.
  bool isAside = level == MoveLevel::Knob && base != getBest();
  if (pool.empty())
    pool = drawMoves(base, level, policyOf(level).drawn / (isAside ? 2 : 1));
  while (!pool.empty()) {
    // Mostly from the front, but the model is rough. The standard distributions
    // differ between libraries, so none is used.
    size_t rank = 0;
    if (level == MoveLevel::Knob && random() % 5 == 0)
      rank = random() % pool.size();
    else if (level != MoveLevel::Structure)
      while (rank + 1 < pool.size() && random() % 100 < 60)
        ++rank;
    Move move = std::move(pool[rank]);
    pool.erase(pool.begin() + static_cast<ptrdiff_t>(rank));
    if (add(level == MoveLevel::Structure ? kNone : node, base,
            std::move(move)))
      return;
  }
  ++misses[{node, level}];
}

void TreeSearch::addSecondChoice() {
  for (Move &move : drawMoves(0, std::nullopt, kDrawn))
    if (int64_t parent = move.level == MoveLevel::Structure ? kNone : 0;
        add(parent, 0, std::move(move)))
      return;
}

/// Gives the best program a gain that was made on another branch.
bool TreeSearch::addGraft() {
  constexpr double kGain = 0.985;
  int64_t best = getBest();
  while (!donors.empty()) {
    int64_t donor = donors.back();
    donors.pop_back();
    int64_t common = tree.findCommonBase(donor, best);
    if (common == kNone || common == donor || common == best ||
        tree[donor].score > kGain * tree[common].score)
      continue;
    // Two starts of one kernel do not mix, but its knobs may.
    bool isApart = llvm::all_of(tree[common].kernels, [&](uint32_t kernel) {
      return llvm::is_contained(tree[donor].kernels, kernel) ||
             llvm::is_contained(tree[best].kernels, kernel);
    });
    if (!isApart &&
        (tree[donor].base != common || tree[donor].level != MoveLevel::Knob))
      continue;
    Choices choices = tree.getChoices(best);
    applyChange(findChange(tree.getChoices(common), tree.getChoices(donor)),
                choices);
    if (add(best, best, {.result = extractor.outline(choices)}))
      return true;
  }
  return false;
}

/// Progressive widening of the top level. With no prior to say which structures
/// matter, every other program tries one.
bool TreeSearch::addStructure() {
  auto visits = static_cast<double>(tree.size());
  const std::vector<int64_t> &structures = tree.below(kNone).children;
  if (static_cast<double>(structures.size()) >
      (usesPrior ? std::sqrt(visits) : 2 + visits / 2))
    return false;
  int64_t from = kNone;
  for (int64_t node : structures)
    if (tree[node].isMeasured() && !isDry(node, MoveLevel::Structure) &&
        (from == kNone || getBestScore(node) < getBestScore(from)))
      from = node;
  // A rival leads on only if it is in reach, or if nothing else can tell.
  constexpr double kReach = 1.25;
  if (from == kNone ||
      (usesPrior && getBestScore(from) > kReach * getBestScore(kNone)))
    return false;
  expand(from, MoveLevel::Structure);
  return true;
}

/// Progressive widening below a structure, faster if many kernels share the
/// time.
bool TreeSearch::wantsStart(int64_t structure) const {
  double sum = 0, squares = 1e-30;
  for (double seconds : tree[tree.below(structure).best].kernelSeconds) {
    sum += seconds;
    squares += seconds * seconds;
  }
  auto visits = static_cast<double>(tree.below(structure).visits);
  double wanted =
      std::min(1.5 * sum * std::sqrt(visits / squares), (visits + 1) / 2);
  return !isDry(structure, MoveLevel::Start) &&
         static_cast<double>(countChildren(structure, MoveLevel::Start)) <
             wanted;
}

bool TreeSearch::isSpent(int64_t node) const {
  return !tree[node].isMeasured() ||
         (isDry(node, MoveLevel::Knob) &&
          llvm::all_of(tree.below(node).children,
                       [&](int64_t child) { return isSpent(child); }));
}

/// The child of `node` with the highest upper bound, or `node` itself if that
/// is a new move from it. A reward is the negative logarithm of a score.
int64_t TreeSearch::select(int64_t node) const {
  double root = std::sqrt(static_cast<double>(tree.below(node).visits));
  auto bound = [&](double score, double prior, int64_t visits) {
    return -std::log(score) + prior * root / static_cast<double>(1 + visits);
  };
  std::array<int64_t, 3> siblings = {};
  for (int64_t child : tree.below(node).children)
    ++siblings[llvm::to_underlying(tree[child].level)];

  int64_t chosen = node;
  double highest = -INFINITY;
  if (node != kNone && !isDry(node, MoveLevel::Knob))
    highest = bound(tree[node].score, 2 * policyOf(MoveLevel::Knob).promise,
                    siblings.back());
  for (int64_t child : tree.below(node).children) {
    if (isSpent(child))
      continue;
    const SearchTree::Node &move = tree[child];
    double prior = policyOf(move.level).promise *
                   tree.getOwnShare(child, move.base) /
                   std::sqrt(siblings[llvm::to_underlying(move.level)]);
    // A cut is one move, but the tiles that make it needless are several.
    if (move.kernels.size() < tree[getBest()].kernels.size())
      prior *= 2;
    double value = bound(getBestScore(child), prior, tree.below(child).visits);
    if (value > highest) {
      highest = value;
      chosen = child;
    }
  }
  return chosen;
}

void TreeSearch::step() {
  if (addGraft() || addStructure())
    return;
  int64_t node = select(kNone);
  if (node == kNone)
    return;
  if (wantsStart(node))
    return expand(node, MoveLevel::Start);
  for (int64_t above = kNone; above != node;)
    above = std::exchange(node, select(node));
  expand(node, MoveLevel::Knob);
}

std::vector<Candidate> TreeSearch::propose(ArrayRef<const Trial *>,
                                           function_ref<bool()> isLate) {
  if (tree.size() == 1 && usesPrior)
    addSecondChoice();
  for (unsigned idle = 0;
       batch.size() < batchSize && idle < kPatience && !isLate();) {
    size_t before = batch.size();
    step();
    idle = batch.size() > before ? 0 : idle + 1;
  }
  pools.clear();
  return std::exchange(batch, {});
}

std::unique_ptr<Strategy>
mlir::luminal::createTreeSearch(const StrategySetup &setup) {
  return std::make_unique<TreeSearch>(setup);
}
