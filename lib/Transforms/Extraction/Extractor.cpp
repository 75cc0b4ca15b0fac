// Moves from one program to the next.

#include "Luminal/Transforms/Extractor.h"

#include "Picker.h"

using namespace mlir;
using namespace mlir::luminal;

class Extractor::Impl {
public:
  Impl(RegionOp region, const Target &target, const RuleSet &rules)
      : graph(region, target, rules), picker(graph) {}

  State random(std::mt19937_64 &engine);
  State mutate(const State &parent, const Program::Entry &entry,
               std::mt19937_64 &engine);
  Candidate assemble(const State &state) const {
    return state.program.assemble(graph, state.choices);
  }

  RegionGraph graph;
  Picker picker;
};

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
        return picker.withRegionChoices(parent, {{question.key, answer}});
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

Candidate Extractor::pick() { return impl->assemble(impl->picker.pick()); }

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
