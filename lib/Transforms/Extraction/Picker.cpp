#include "Picker.h"

#include "Luminal/Transforms/CostModel.h"
#include "Luminal/Transforms/Room.h"
#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;

void Picker::tuneRoughly(KernelRoot root, const ScheduledKernel &kernel,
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

State Picker::withRegionChoices(const State &from,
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

/// The modelled time, with the search's handicap for storing more than the
/// region has room for.
double Picker::scoreOf(const State &state) const {
  double bytes = 0;
  for (const auto &[root, kernel] : state.program.entries) {
    if (!root.result && !root.term->partialAxis())
      bytes += graph.bytesOf(*root.term);
    // The stack of short chunks can be as large as what they reduce.
    else if (kernel->rules.contains(permit::kStack.name))
      bytes += static_cast<double>(kernel->op.get().getType().getNumElements() *
                                   sizeof(float));
  }
  return state.program.seconds * memoryHandicap(bytes, roomOf(graph.region));
}

/// The time of the kernels that `next` has and `from` has not.
static double changedSeconds(const State &from, const State &next) {
  double seconds = 0;
  for (const auto &[root, kernel] : next.program.entries)
    seconds += kernel.get() == from.program.find(root) ? 0 : kernel->seconds;
  return seconds;
}

/// Removes `cuts` together, if that pays. A cut also costs memory and a
/// barrier, so a near tie goes to the fused program.
void Picker::tryFusing(State &state, ArrayRef<const TermClass *> cuts) {
  constexpr double kNearTie = 0.2, kRetuning = 0.01;
  // A GPU's launch is in its kernel's time already.
  double barriers = graph.target.gpu ? 0 : 3;
  Tuner::Setting setting;
  double lightSeconds = 0;
  for (const TermClass *term : cuts) {
    const ScheduledKernel *kernel = state.program.find(KernelRoot::of(*term));
    if (!kernel)
      continue;
    setting.emplace_back(choiceKey(Topic::Global, term->number), false);
    lightSeconds += kernel->contracts() ? 0 : kernel->seconds;
  }
  if (setting.empty())
    return;
  State next = withRegionChoices(state, setting);
  if (std::isinf(scoreOf(next)) && std::isfinite(scoreOf(state)))
    return;
  if (scoreOf(next) <=
      scoreOf(state) + kNearTie * lightSeconds +
          kRetuning * changedSeconds(state, next) +
          barriers * graph.target.launchCycles / (graph.target.gigahertz * 1e9))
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
    inside[i] = isRemovable(root) && !kernel->contracts();
    for (size_t reader = i + 1; reader < inside.size() && inside[i]; ++reader)
      inside[i] = inside[reader] ||
                  !llvm::is_contained(program.entries[reader].kernel->inputs,
                                      KernelInput(root.term));
    if (inside[i])
      cuts.push_back(root.term);
  }
  return cuts;
}

/// Of two programs that the model can hardly tell apart, the one with fewer
/// kernels wins, and then the one that is nearer to what was written.
void Picker::tryRewrites(State &state) {
  constexpr double kNearTie = 0.03;
  for (const Structure &structure : findRewrites(graph)) {
    const State from = state;
    for (const Tuner::Setting &setting :
         llvm::drop_begin(structure.alternatives)) {
      State next = withRegionChoices(from, setting);
      // Fusing up to a total may leave nothing to deal to the cores.
      if (next.program.entries.size() < from.program.entries.size())
        splitReductions(next);
      double changed = changedSeconds(from, next);
      bool isLeaner =
          next.program.entries.size() < state.program.entries.size();
      if (scoreOf(next) + (isLeaner ? -kNearTie : kNearTie) * changed <
          scoreOf(state))
        state = std::move(next);
    }
  }
}

/// An intermediate as large as the region's tensors goes only if all its
/// readers share a kernel, so it is removed with the others of its size and
/// with what they are reduced to.
void Picker::removeLargeCuts(State &state) {
  for (bool withReaders : {true, false}) {
    SmallVector<const TermClass *> cuts;
    DigitSet span;
    for (const auto &[root, kernel] : state.program.entries) {
      bool isLarge = graph.bytesOf(*root.term) > graph.tensorBytes / 2 &&
                     !root.term->partialAxis();
      bool isReader =
          withReaders && span.contains(root.term->digits) &&
          llvm::any_of(cuts, [&](const TermClass *cut) {
            return llvm::is_contained(kernel->inputs, KernelInput(cut));
          });
      if (!isRemovable(root) || (!isLarge && !isReader))
        continue;
      cuts.push_back(root.term);
      span |= root.term->digits;
    }
    if (cuts.size() > 1)
      tryFusing(state, cuts);
  }
}

void Picker::removeCuts(State &state) {
  const Program first = state.program;
  for (size_t i = first.entries.size(); i-- > 0;) {
    const Program::Entry &entry = first.entries[i];
    if (entry.kernel->contracts() || !state.program.find(entry.root))
      continue;
    if (auto cuts = privateCuts(first, i); cuts.size() > 1)
      tryFusing(state, cuts);
  }
  for (const Program::Entry &entry : first.entries)
    if (isRemovable(entry.root))
      tryFusing(state, entry.root.term);
}

/// How many partial results fill a GPU depends on the rest of the kernel.
static SmallVector<Tuner::Setting> waysToStore(const RegionGraph &graph,
                                               const Question &global) {
  constexpr int64_t kShortestChunk = 64;
  std::optional<unsigned> axis = graph.classes[global.subject].partialAxis();
  if (!graph.target.gpu || !axis)
    return {{{global.key, true}}};
  SmallVector<Tuner::Setting> settings;
  for (int64_t parts = 4; parts <= 8 * graph.target.cores; parts *= 4)
    if (int64_t chunk = powerOfTwoFrom(graph.axes[*axis].extent) / parts;
        chunk >= kShortestChunk)
      settings.push_back(
          {{global.key, true}, {choiceKey(Topic::Chunk, *axis), chunk}});
  return settings;
}

/// Stores a reduction or its partial results where that lets a long kernel use
/// more cores.
void Picker::splitReductions(State &state) {
  const Program first = state.program;
  for (const auto &[root, kernel] : first.entries) {
    if (!kernel->isNarrow ||
        kernel->seconds * graph.target.gigahertz * 1e9 <
            (graph.target.gpu ? 2.5 : 8) * graph.target.launchCycles)
      continue;
    const State from = state;
    for (const Question &question : kernel->questions) {
      if (question.topic != Topic::Global || question.answer ||
          !ReduceOp(graph.classes[question.subject].definition()))
        continue;
      double toBeat = scoreOf(state) - 0.05 * kernel->seconds;
      for (const Tuner::Setting &setting : waysToStore(graph, question)) {
        State next = withRegionChoices(from, setting);
        if (scoreOf(next) < toBeat) {
          toBeat = scoreOf(next);
          state = std::move(next);
        }
      }
    }
  }
}

/// Lets each long kernel choose the innermost axis of what it reads.
void Picker::tryLayouts(State &state) {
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
      if (scoreOf(next) < 0.97 * scoreOf(state))
        state = std::move(next);
    }
  }
}

/// Copies the factors that a kernel cannot fetch in whole vectors, where a
/// faster product pays for that.
void Picker::alignFactors(State &state) {
  const Program first = state.program;
  for (const auto &[root, kernel] : first.entries) {
    if (kernel->alignments.empty())
      continue;
    State next = withRegionChoices(state, kernel->alignments);
    if (scoreOf(next) < scoreOf(state))
      state = std::move(next);
  }
}

/// The key that cuts from `kernel` the value of the most tensors, up to `most`.
static std::optional<std::string> findWidestCut(const RegionGraph &graph,
                                                const ScheduledKernel &kernel,
                                                size_t most) {
  DenseMap<const TermClass *, llvm::SmallPtrSet<const TermClass *, 4>> sources;
  for (auto [term, node] : kernel.nodes) {
    llvm::SmallPtrSet<const TermClass *, 4> own;
    if (isa<LoadOp>(node))
      own.insert(term);
    for (const TermClass *operand : graph.operandsOf(node))
      if (auto below = sources.find(operand); below != sources.end())
        own.insert_range(below->second);
      else
        own.insert(operand);
    sources[term] = std::move(own);
  }
  std::optional<std::string> key;
  size_t widest = 1;
  for (const Question &question : kernel.questions) {
    if (question.topic != Topic::Global || question.answer)
      continue;
    if (size_t width = sources[&graph.classes[question.subject]].size();
        width > widest && width <= most) {
      key = question.key;
      widest = width;
    }
  }
  return key;
}

/// Cuts a kernel that has more tensors than a GPU can bind, if there is one.
static bool cutWideKernel(const RegionGraph &graph, State &state) {
  if (!graph.target.gpu)
    return false;
  auto most = static_cast<size_t>(graph.target.gpu->buffers - 1);
  for (const auto &[root, kernel] : state.program.entries) {
    if (kernel->inputs.size() <= most)
      continue;
    if (std::optional<std::string> key = findWidestCut(graph, *kernel, most)) {
      state.choices[*key] = true;
      return true;
    }
  }
  return false;
}

State Picker::start() {
  State state;
  do
    state.program = Program::build(graph, state.choices, &state.program);
  while (cutWideKernel(graph, state));
  for (const auto &[root, kernel] : state.program.entries)
    tuneRoughly(root, *kernel, state.choices);
  state.program = Program::build(graph, state.choices, &state.program);
  return state;
}

State Picker::pick() {
  /// Kernels shorter than these are not worth one, or a second, round of
  /// tuning.
  constexpr std::array<double, 3> kRefineSeconds = {2e-5, 2e-4, 2e-4};
  State state = start();
  tryRewrites(state);
  removeLargeCuts(state);
  removeCuts(state);
  alignFactors(state);
  splitReductions(state);
  tryLayouts(state);

  for (const auto &[root, kernel] : state.program.entries) {
    Tuner tuner(graph, root, state.choices);
    for (double least : kRefineSeconds)
      if (kernel->seconds < (graph.target.gpu ? least / 2 : least) ||
          !tuner.refine())
        break;
  }
  state.program = Program::build(graph, state.choices, &state.program);
  return state;
}
