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
  State withRegionChoice(const State &from, const std::string &key,
                         int64_t answer);
  void tryCuts(State &state, bool remove);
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

/// Changes a cut or a layout, and tunes the kernels that this touches.
State Extractor::Impl::withRegionChoice(const State &from,
                                        const std::string &key,
                                        int64_t answer) {
  State next{from.choices, {}};
  next.choices[key] = answer;
  Program changed = Program::build(graph, next.choices, &from.program);
  for (const auto &[root, kernel] : changed.entries)
    if (kernel.get() != from.program.find(root))
      tuneRoughly(root, *kernel, next.choices);
  next.program = Program::build(graph, next.choices, &changed);
  return next;
}

/// Removes each cut that does not pay. Or adds those that let a reduction with
/// few results use more cores.
void Extractor::Impl::tryCuts(State &state, bool remove) {
  SmallVector<const TermClass *> terms;
  for (const Program::Entry &entry : state.program.entries) {
    if (remove && entry.root.term->cut != Cut::Always && !entry.root.result)
      terms.push_back(entry.root.term);
    bool idles = entry.kernel->seconds * graph.target.gigahertz * 1e9 >
                     8 * graph.target.launchCycles &&
                 !entry.kernel->rules.contains(permit::kParallelize.name);
    for (const Question &question : entry.kernel->questions)
      if (!remove && idles && question.topic == Topic::Global &&
          !question.answer && graph.classes[question.subject].partialAxis())
        terms.push_back(&graph.classes[question.subject]);
  }
  for (const TermClass *term : terms) {
    State next = withRegionChoice(state, choiceKey(Topic::Global, term->number),
                                  !remove);
    // A cut also costs memory, so a tie goes to the fused program.
    if (next.program.seconds < state.program.seconds * (remove ? 1.001 : 0.95))
      state = std::move(next);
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
      State next = withRegionChoice(state, key, axis);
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
  tryCuts(state, /*remove=*/true);
  tryCuts(state, /*remove=*/false);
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
        return withRegionChoice(parent, question.key, answer);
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
