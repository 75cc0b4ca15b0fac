// Moves from one program to the next.

#include "Luminal/Transforms/Extractor.h"

#include "Knobs.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::luminal;

class Extractor::Impl {
public:
  Impl(RegionOp region, const Target &target, const RuleSet &rules)
      : graph(region, target, rules), picker(graph) {}

  State build(const Choices &choices);
  State random(std::mt19937_64 &engine);
  std::vector<Move> moves(const State &from, const MoveRequest &request,
                          std::mt19937_64 &engine);
  Outline outline(const State &state) const;
  Candidate assemble(const State &state) const {
    return state.program.assemble(graph, state.choices);
  }
  uint32_t identify(const Program::Entry &entry, bool withKnobs) const;

  RegionGraph graph;
  Picker picker;

private:
  /// The alternatives of all structures, in a random order.
  std::vector<const Tuner::Setting *>
  shuffleStructures(std::mt19937_64 &engine);
  std::vector<uint32_t> getStructure(const Program &program) const;
  State restart(const State &from, const Program::Entry &entry,
                std::mt19937_64 &engine);
  State turnKnobs(const State &from, const Program::Entry &entry,
                  std::mt19937_64 &engine) const;

  std::optional<std::vector<Structure>> structures;
  /// The last program that was built, which shares most kernels with the next.
  Program recent;
};

State Extractor::Impl::build(const Choices &choices) {
  State state{choices, {}};
  recent = state.program = Program::build(graph, state.choices, &recent);
  return state;
}

static uint32_t hashStably(StringRef bytes) {
  return static_cast<uint32_t>(llvm::xxh3_64bits(bytes));
}

uint32_t Extractor::Impl::identify(const Program::Entry &entry,
                                   bool withKnobs) const {
  std::string text = std::to_string(entry.root.number(graph));
  for (const Question &question : entry.kernel->questions)
    if (withKnobs || question.isRegionWide())
      text += ' ' + question.key + '=' + std::to_string(question.answer);
  return hashStably(text);
}

std::vector<uint32_t>
Extractor::Impl::getStructure(const Program &program) const {
  std::vector<uint32_t> kernels;
  kernels.reserve(program.entries.size());
  for (const Program::Entry &entry : program.entries)
    kernels.push_back(identify(entry, /*withKnobs=*/false));
  return kernels;
}

Outline Extractor::Impl::outline(const State &state) const {
  Outline outline{.choices = state.choices, .seconds = state.program.seconds};
  for (const Program::Entry &entry : state.program.entries) {
    outline.kernels.push_back(identify(entry, /*withKnobs=*/true));
    outline.kernelSeconds.push_back(entry.kernel->seconds);
  }
  return outline;
}

State Extractor::Impl::random(std::mt19937_64 &engine) {
  Answers::Dice dice{engine, 0.05 + 0.55 * drawFraction(engine)};
  State state;
  const std::vector<Structure> rewrites = findRewrites(graph);
  // Some draws describe more code than is worth compiling.
  for (;; dice.boldness *= 0.8) {
    state.choices.clear();
    // Single draws would seldom remove all the cuts that a form makes needless.
    for (const Structure &structure : rewrites)
      if (drawFraction(engine) < 0.6 + dice.boldness / 2)
        for (const auto &[key, answer] :
             structure
                 .alternatives[draw(engine, structure.alternatives.size())])
          state.choices[key] = answer;
    state.program = Program::build(graph, state.choices, nullptr, &dice);
    if (std::isfinite(state.program.seconds) || dice.boldness < 1e-3)
      break;
  }
  // Without any answers, a program may break a GPU's limits.
  if (graph.target.gpu && !std::isfinite(state.program.seconds))
    return picker.pick();
  std::erase_if(state.choices, [](const auto &entry) {
    return entry.second == kDefaultAnswer;
  });
  return state;
}

std::vector<const Tuner::Setting *>
Extractor::Impl::shuffleStructures(std::mt19937_64 &engine) {
  if (!structures)
    structures = findStructures(graph);
  std::vector<const Tuner::Setting *> settings;
  for (const Structure &structure : *structures) {
    for (const Tuner::Setting &setting : structure.alternatives) {
      settings.push_back(&setting);
      std::swap(settings.back(), settings[draw(engine, settings.size())]);
    }
  }
  return settings;
}

/// Another answer to one of the kernel's questions, if it has any of that
/// scope. Topics are drawn first, so that the many classes do not drown the few
/// axes.
static std::optional<std::pair<std::string, int64_t>>
drawAnswer(const ScheduledKernel &kernel, bool regionWide,
           std::mt19937_64 &engine) {
  std::map<Topic, SmallVector<const Question *>> byTopic;
  for (const Question &question : kernel.questions)
    if (question.isRegionWide() == regionWide)
      byTopic[question.topic].push_back(&question);
  if (byTopic.empty())
    return std::nullopt;
  auto topic = std::next(byTopic.begin(), draw(engine, byTopic.size()));
  if (byTopic.contains(Topic::Flat) && draw(engine, 4) == 0)
    topic = byTopic.find(Topic::Flat);
  const Question &question = *topic->second[draw(engine, topic->second.size())];
  Options others = question.options;
  llvm::erase(others, question.answer);
  return std::pair(question.key, others[draw(engine, others.size())]);
}

State Extractor::Impl::restart(const State &from, const Program::Entry &entry,
                               std::mt19937_64 &engine) {
  constexpr double kRegionWide = 0.3;
  if (drawFraction(engine) < kRegionWide)
    if (auto answer = drawAnswer(*entry.kernel, /*regionWide=*/true, engine))
      return picker.withRegionChoices(from, {*answer});
  State next{from.choices, {}};
  Tuner tuner(graph, entry.root, next.choices);
  SmallVector<Tuner::Setting> starts = tuner.starts();
  tuner.startFrom(starts[draw(engine, starts.size())]);
  next.program = Program::build(graph, next.choices, &from.program);
  return next;
}

State Extractor::Impl::turnKnobs(const State &from, const Program::Entry &entry,
                                 std::mt19937_64 &engine) const {
  constexpr double kAnotherKnob = 0.4;
  State next{from.choices, {}};
  do {
    if (auto answer = drawAnswer(*entry.kernel, /*regionWide=*/false, engine))
      next.choices[answer->first] = answer->second;
  } while (drawFraction(engine) < kAnotherKnob);
  next.program = Program::build(graph, next.choices, &from.program);
  return next;
}

/// The position of a weight, with a chance in proportion to it.
static size_t drawWeighted(ArrayRef<double> weights, std::mt19937_64 &engine) {
  double point = drawFraction(engine) * llvm::sum_of(weights, 0.0);
  for (auto [i, weight] : llvm::enumerate(weights)) {
    point -= weight;
    if (point < 0)
      return i;
  }
  return draw(engine, weights.size());
}

static MoveLevel drawLevel(std::mt19937_64 &engine) {
  constexpr std::array kChances = {0.05, 0.3, 0.65};
  return static_cast<MoveLevel>(drawWeighted(kChances, engine));
}

/// Whether `after` can be compiled, and each of its new knobs has an effect.
static bool isSensible(const Program &before, const Program &after) {
  return std::isfinite(after.seconds) &&
         llvm::none_of(after.entries, [&](const Program::Entry &entry) {
           return entry.kernel->hasIdleKnob &&
                  entry.kernel.get() != before.find(entry.root);
         });
}

/// Whether the model finds a change worth measuring. It is rough about knobs,
/// but reliable about what a further kernel's memory costs.
static bool isPromising(const Outline &before, const Outline &after) {
  double replaced = 0;
  for (auto [id, seconds] : llvm::zip(before.kernels, before.kernelSeconds))
    replaced += llvm::is_contained(after.kernels, id) ? 0 : seconds;
  double slack = after.kernels.size() > before.kernels.size() ? 0.1 : 0.8;
  return after.seconds <= before.seconds + slack * replaced;
}

static uint32_t identifyMove(const Outline &before, const Outline &after) {
  std::string added;
  for (uint32_t kernel : after.kernels)
    if (!llvm::is_contained(before.kernels, kernel))
      added += std::to_string(kernel) + ' ';
  return hashStably(added);
}

std::vector<Move> Extractor::Impl::moves(const State &from,
                                         const MoveRequest &request,
                                         std::mt19937_64 &engine) {
  constexpr size_t kTriesEach = 8;
  Outline before = outline(from);
  SmallVector<double> weights(request.weights);
  weights.resize(from.program.entries.size());
  std::vector<const Tuner::Setting *> settings;
  if (request.level.value_or(MoveLevel::Structure) == MoveLevel::Structure)
    settings = shuffleStructures(engine);
  size_t tries = kTriesEach * request.count;
  if (request.level == MoveLevel::Structure)
    tries =
        request.usesModel ? std::min(tries, settings.size()) : settings.size();

  std::vector<Move> found;
  DenseSet<llvm::hash_code> seen{from.program.fingerprint()};
  for (; tries > 0 && found.size() < request.count; --tries) {
    MoveLevel level = request.level ? *request.level : drawLevel(engine);
    const Program::Entry &entry =
        from.program.entries[drawWeighted(weights, engine)];
    State next;
    if (level == MoveLevel::Structure) {
      if (settings.empty())
        continue;
      next = picker.withRegionChoices(from, *settings.back());
      settings.pop_back();
      if (getStructure(next.program) == getStructure(from.program))
        continue;
    } else {
      next = level == MoveLevel::Start ? restart(from, entry, engine)
                                       : turnKnobs(from, entry, engine);
    }
    if (!isSensible(from.program, next.program) ||
        !seen.insert(next.program.fingerprint()).second)
      continue;
    Outline after = outline(next);
    uint32_t id = identifyMove(before, after);
    if ((!request.usesModel || isPromising(before, after)) &&
        !(request.isKnown && request.isKnown(id)))
      found.push_back({level, id, std::move(after)});
  }
  return found;
}

Extractor::Extractor(RegionOp saturated, const Target &target,
                     const RuleSet &rules)
    : impl(std::make_unique<Impl>(saturated, target, rules)) {}

Extractor::~Extractor() = default;

Candidate Extractor::pick() { return impl->assemble(impl->picker.pick()); }

Candidate Extractor::start() { return impl->assemble(impl->picker.start()); }

Candidate Extractor::replay(const Choices &choices) {
  return impl->assemble(impl->build(choices));
}

llvm::Expected<Candidate> Extractor::withKnobs(const Choices &base,
                                               const Choices &knobs) {
  llvm::Expected<State> state = setKnobs(impl->graph, impl->build(base), knobs);
  if (!state)
    return state.takeError();
  return impl->assemble(*state);
}

Outline Extractor::outline(const Choices &choices) {
  return impl->outline(impl->build(choices));
}

Candidate Extractor::random(std::mt19937_64 &random) {
  return impl->assemble(impl->random(random));
}

std::vector<Move> Extractor::moves(const Choices &from,
                                   const MoveRequest &request,
                                   std::mt19937_64 &random) {
  return impl->moves(impl->build(from), request, random);
}

Outline Extractor::refine(const Outline &program, ArrayRef<uint32_t> keep) {
  State state = impl->build(program.choices);
  for (const Program::Entry &entry : state.program.entries)
    if (!llvm::is_contained(keep, impl->identify(entry, /*withKnobs=*/true)))
      Tuner(impl->graph, entry.root, state.choices).refine();
  return outline(state.choices);
}

std::vector<Candidate> Extractor::neighbours(const Candidate &parent,
                                             ArrayRef<double> weights,
                                             unsigned count,
                                             std::mt19937_64 &random) {
  std::vector<double> runWeights = keepRunKernels(parent, weights);
  std::vector<Candidate> found;
  for (const Move &move :
       moves(parent.choices, {.weights = runWeights, .count = count}, random))
    found.push_back(replay(move.result.choices));
  llvm::stable_sort(found, [](const Candidate &a, const Candidate &b) {
    return a.seconds < b.seconds;
  });
  return found;
}

std::vector<double> luminal::keepRunKernels(const Candidate &candidate,
                                            ArrayRef<double> values) {
  std::vector<double> kept;
  for (auto [kernel, value] :
       llvm::zip(candidate.region.get().getOps<KernelOp>(), values))
    if (!kernel.getAtLoad())
      kept.push_back(value);
  return kept;
}

void luminal::adoptSchedule(RegionOp region, RegionOp scheduled) {
  region.getBodyRegion().dropAllReferences();
  region.getBodyRegion().getBlocks().clear();
  IRMapping mapping;
  scheduled.getBodyRegion().cloneInto(&region.getBodyRegion(), mapping);
  region.setAxesAttr(scheduled.getAxes());
}
