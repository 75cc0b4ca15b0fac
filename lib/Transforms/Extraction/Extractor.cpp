// Chooses the cuts between kernels, and moves from one program to the next.

#include "Luminal/Transforms/Extractor.h"

#include "Luminal/Transforms/Rule.h"
#include "Program.h"
#include "Tuner.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// Choices, and the program that they give.
struct State {
  Choices choices;
  Program program;
};

} // namespace

class Extractor::Impl {
public:
  Impl(RegionOp region, const Target &target, const RuleSet &rules)
      : graph(region, target, rules) {}

  State pick();
  State random(std::mt19937_64 &engine);
  State mutate(const State &parent, const Program::Entry &entry,
               std::mt19937_64 &engine);
  Candidate assemble(const State &state) const {
    return state.program.assemble(graph, state.choices);
  }

  RegionGraph graph;

private:
  void tuneRoughly(KernelRoot root, const ScheduledKernel &kernel,
                   Choices &choices);
  State withRegionChoices(const State &from, const Tuner::Setting &setting);
  void tryFusing(State &state, ArrayRef<const TermClass *> cuts);
  void removeCuts(State &state);
  void splitReductions(State &state);
  void tryLayouts(State &state);

  /// What `Tuner::rough` found, by root and by the cuts that bound the kernel.
  std::map<std::vector<int64_t>, Tuner::Setting> roughSettings;
};

void Extractor::Impl::tuneRoughly(KernelRoot root,
                                  const ScheduledKernel &kernel,
                                  Choices &choices) {
  std::vector<int64_t> signature{root.number(graph)};
  for (const Question &question : kernel.questions)
    if (question.isRegionWide())
      signature.insert(signature.end(), {question.subject, question.answer});
  Tuner tuner(graph, root, choices);
  auto [entry, isNew] = roughSettings.try_emplace(signature);
  if (isNew) {
    tuner.rough();
    entry->second = tuner.current();
  } else {
    tuner.reset();
    tuner.apply(entry->second);
  }
}

/// Changes cuts or layouts, and tunes the kernels that this touches.
State Extractor::Impl::withRegionChoices(const State &from,
                                         const Tuner::Setting &setting) {
  State next{from.choices, {}};
  for (const auto &[key, answer] : setting)
    next.choices[key] = answer;
  Program changed = Program::build(graph, next.choices, &from.program);
  for (const auto &[root, kernel] : changed.entries)
    if (kernel.get() != from.program.find(root))
      tuneRoughly(root, *kernel, next.choices);
  next.program = Program::build(graph, next.choices, &changed);
  return next;
}

/// Removes `cuts` together, if that pays. A cut also costs memory and a
/// barrier, so a near tie goes to the fused program.
void Extractor::Impl::tryFusing(State &state,
                                ArrayRef<const TermClass *> cuts) {
  constexpr double kNearTie = 0.2;
  Tuner::Setting setting;
  double lightSeconds = 0;
  for (const TermClass *term : cuts) {
    const ScheduledKernel *kernel = state.program.find(KernelRoot::of(*term));
    if (!kernel)
      continue;
    setting.emplace_back(choiceKey(Topic::Global, term->number), false);
    lightSeconds += kernel->contracts ? 0 : kernel->seconds;
  }
  if (setting.empty())
    return;
  State next = withRegionChoices(state, setting);
  if (next.program.seconds <= state.program.seconds + kNearTie * lightSeconds)
    state = std::move(next);
}

static bool isRemovable(KernelRoot root) {
  return root.term->cut != Cut::Always && !root.result;
}

/// The cuts that serve only the kernel at `position` and each other, short of
/// contractions. Removing one alone would compute it once for each reader.
static SmallVector<const TermClass *> privateCuts(const Program &program,
                                                  size_t position) {
  SmallVector<const TermClass *> cuts;
  std::vector<bool> inside(program.entries.size());
  inside[position] = true;
  for (size_t i = position; i-- > 0;) {
    const auto &[root, kernel] = program.entries[i];
    inside[i] = isRemovable(root) && !kernel->contracts;
    for (size_t reader = i + 1; reader < inside.size() && inside[i]; ++reader)
      inside[i] = inside[reader] ||
                  !llvm::is_contained(program.entries[reader].kernel->inputs,
                                      KernelInput(root.term));
    if (inside[i])
      cuts.push_back(root.term);
  }
  return cuts;
}

void Extractor::Impl::removeCuts(State &state) {
  const Program first = state.program;
  for (size_t i = first.entries.size(); i-- > 0;) {
    const Program::Entry &entry = first.entries[i];
    if (entry.kernel->contracts || !state.program.find(entry.root))
      continue;
    if (auto cuts = privateCuts(first, i); cuts.size() > 1)
      tryFusing(state, cuts);
  }
  for (const Program::Entry &entry : first.entries)
    if (isRemovable(entry.root))
      tryFusing(state, entry.root.term);
}

/// Stores partial results where that lets a long kernel use more cores.
void Extractor::Impl::splitReductions(State &state) {
  const Program first = state.program;
  for (const auto &[root, kernel] : first.entries) {
    if (kernel->rules.contains(permit::kParallelize.name) ||
        kernel->seconds * graph.target.gigahertz * 1e9 <
            8 * graph.target.launchCycles)
      continue;
    for (const Question &question : kernel->questions) {
      if (question.topic != Topic::Global || question.answer ||
          !graph.classes[question.subject].partialAxis())
        continue;
      State next = withRegionChoices(state, {{question.key, true}});
      if (next.program.seconds < state.program.seconds - 0.05 * kernel->seconds)
        state = std::move(next);
    }
  }
}

/// Lets each long kernel choose the innermost axis of what it reads.
void Extractor::Impl::tryLayouts(State &state) {
  constexpr double kLeastSeconds = 2e-4;
  std::map<std::string, Options> layouts;
  for (const Program::Entry &entry : state.program.entries)
    for (const Question &question : entry.kernel->questions)
      if (question.topic == Topic::Layout &&
          entry.kernel->seconds > kLeastSeconds)
        layouts[question.key] = question.options;
  for (const auto &[key, options] : layouts) {
    for (int64_t axis : llvm::drop_begin(options)) {
      State next = withRegionChoices(state, {{key, axis}});
      if (next.program.seconds < 0.97 * state.program.seconds)
        state = std::move(next);
    }
  }
}

State Extractor::Impl::pick() {
  /// Kernels shorter than these are not worth one, or a second, round of
  /// tuning.
  constexpr std::array<double, 3> kRefineSeconds = {2e-5, 2e-4, 2e-4};
  State state;
  state.program = Program::build(graph, state.choices);
  for (const auto &[root, kernel] : state.program.entries)
    tuneRoughly(root, *kernel, state.choices);
  state.program = Program::build(graph, state.choices, &state.program);
  removeCuts(state);
  splitReductions(state);
  tryLayouts(state);

  for (const auto &[root, kernel] : state.program.entries) {
    Tuner tuner(graph, root, state.choices);
    for (double least : kRefineSeconds)
      if (kernel->seconds < least || !tuner.refine())
        break;
  }
  state.program = Program::build(graph, state.choices, &state.program);
  return state;
}

State Extractor::Impl::random(std::mt19937_64 &engine) {
  Answers::Dice dice{engine, 0.05 + 0.55 * drawFraction(engine)};
  State state;
  // Some draws describe more code than is worth compiling.
  for (;; dice.boldness *= 0.8) {
    state.choices.clear();
    state.program = Program::build(graph, state.choices, nullptr, &dice);
    if (std::isfinite(state.program.seconds) || dice.boldness < 1e-3)
      break;
  }
  std::erase_if(state.choices, [](const auto &entry) {
    return entry.second == kDefaultAnswer;
  });
  return state;
}

State Extractor::Impl::mutate(const State &parent, const Program::Entry &entry,
                              std::mt19937_64 &engine) {
  constexpr double kRestart = 0.2, kRegionWide = 0.15, kAnotherKnob = 0.4;
  State next{parent.choices, {}};
  double move = drawFraction(engine);
  if (move < kRestart) {
    Tuner tuner(graph, entry.root, next.choices);
    SmallVector<Tuner::Setting> starts = tuner.starts();
    tuner.startFrom(starts[draw(engine, starts.size())]);
  } else {
    // Topics are drawn first, so that the many classes do not drown the few
    // axes.
    bool regionWide = move < kRestart + kRegionWide;
    std::map<Topic, SmallVector<const Question *>> byTopic;
    for (const Question &question : entry.kernel->questions)
      if (question.isRegionWide() == regionWide)
        byTopic[question.topic].push_back(&question);
    while (!byTopic.empty()) {
      auto topic = std::next(byTopic.begin(), draw(engine, byTopic.size()));
      if (byTopic.contains(Topic::Flat) && draw(engine, 4) == 0)
        topic = byTopic.find(Topic::Flat);
      const Question &question =
          *topic->second[draw(engine, topic->second.size())];
      Options others = question.options;
      llvm::erase(others, question.answer);
      int64_t answer = others[draw(engine, others.size())];
      if (regionWide)
        return withRegionChoices(parent, {{question.key, answer}});
      next.choices[question.key] = answer;
      if (drawFraction(engine) >= kAnotherKnob)
        break;
    }
  }
  next.program = Program::build(graph, next.choices, &parent.program);
  return next;
}

Extractor::Extractor(RegionOp saturated, const Target &target,
                     const RuleSet &rules)
    : impl(std::make_unique<Impl>(saturated, target, rules)) {}

Extractor::~Extractor() = default;

Candidate Extractor::pick() { return impl->assemble(impl->pick()); }

Candidate Extractor::replay(const Choices &choices) {
  State state{choices, {}};
  state.program = Program::build(impl->graph, state.choices);
  return impl->assemble(state);
}

Candidate Extractor::random(std::mt19937_64 &random) {
  return impl->assemble(impl->random(random));
}

/// The position of a weight, with a chance in proportion to it.
static size_t drawWeighted(ArrayRef<double> weights, std::mt19937_64 &engine) {
  double point = drawFraction(engine) * llvm::sum_of(weights, 0.0);
  for (auto [i, weight] : llvm::enumerate(weights))
    if ((point -= weight) < 0)
      return i;
  return draw(engine, weights.size());
}

/// Whether a change to a kernel of `seconds` is worth measuring. The model is
/// rough about knobs, but reliable about what a further kernel's memory costs.
static bool isPromising(const Program &before, const Program &after,
                        double seconds) {
  double slack = after.entries.size() > before.entries.size() ? 0.1 : 0.8;
  return std::isfinite(after.seconds) &&
         after.seconds <= before.seconds + slack * seconds &&
         llvm::none_of(after.entries, [&](const Program::Entry &entry) {
           return entry.kernel->hasIdleKnob &&
                  entry.kernel.get() != before.find(entry.root);
         });
}

std::vector<Candidate> Extractor::neighbours(const Candidate &parent,
                                             ArrayRef<double> weights,
                                             unsigned count,
                                             std::mt19937_64 &random) {
  constexpr unsigned kTriesEach = 8;
  State from{parent.choices, {}};
  from.program = Program::build(impl->graph, from.choices);
  SmallVector<double> runWeights;
  for (auto [kernel, weight] :
       llvm::zip(parent.region.get().getOps<KernelOp>(), weights))
    if (!kernel.getAtLoad())
      runWeights.push_back(weight);
  runWeights.resize(from.program.entries.size());

  std::vector<Candidate> found;
  DenseSet<llvm::hash_code> seen{from.program.fingerprint()};
  for (unsigned tries = 0; found.size() < count && tries < kTriesEach * count;
       ++tries) {
    const Program::Entry &entry =
        from.program.entries[drawWeighted(runWeights, random)];
    State next = impl->mutate(from, entry, random);
    if (isPromising(from.program, next.program, entry.kernel->seconds) &&
        seen.insert(next.program.fingerprint()).second)
      found.push_back(impl->assemble(next));
  }
  llvm::stable_sort(found, [](const Candidate &a, const Candidate &b) {
    return a.seconds < b.seconds;
  });
  return found;
}

void luminal::adoptSchedule(RegionOp region, RegionOp scheduled) {
  region.getBodyRegion().dropAllReferences();
  region.getBodyRegion().getBlocks().clear();
  IRMapping mapping;
  scheduled.getBodyRegion().cloneInto(&region.getBodyRegion(), mapping);
  region.setAxesAttr(scheduled.getAxes());
}
