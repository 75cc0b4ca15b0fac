#include "Tuner.h"

#include "GpuStarts.h"
#include "Luminal/Transforms/Rule.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;

Tuner::Setting Tuner::current() const {
  std::string prefix = std::to_string(number) + '.';
  Setting setting;
  for (auto entry = choices.lower_bound(prefix);
       entry != choices.end() && entry->first.starts_with(prefix); ++entry)
    setting.push_back(*entry);
  return setting;
}

void Tuner::reset() {
  for (const auto &[name, answer] : current())
    choices.erase(name);
}

void Tuner::apply(const Setting &setting) {
  for (const auto &[name, answer] : setting)
    choices[name] = answer;
}

/// What the model of a GPU with fragments cannot tell apart.
static constexpr double kNearTie = 0.03;

/// Without a reduction, larger tiles gain next to nothing, so they may not make
/// the arena grow with the cores. Nor is a near tie worth a second copy of
/// weights in a GPU's memory.
static double costOf(const RegionGraph &graph, const ScheduledKernel &kernel) {
  constexpr double kMostStagedBytes = 512 << 10;
  double staged = kernel.heldAxes.empty() ? kernel.scratchBytes : 0;
  bool copies = graph.target.gpu && graph.target.gpu->fragmentDepth &&
                llvm::any_of(kernel.inputs, [](const KernelInput &input) {
                  const auto *packing = std::get_if<Packing>(&input);
                  return packing && isLeaf(packing->term->definition());
                });
  return kernel.seconds * std::max(1.0, staged / kMostStagedBytes) *
         (copies ? 1 + 2 * kNearTie : 1);
}

static bool usesFragments(const ScheduledKernel &kernel) {
  return kernel.needs.roles && kernel.rules.contains(permit::kMatrix.name);
}

/// The model prices an unrolled step with its tail as two of middle size, which
/// flatters a tail in a sum of dot products. The search may still try one.
static bool leavesTail(const RegionGraph &graph, const ScheduledKernel &kernel,
                       unsigned axis, int64_t flat) {
  return !graph.target.gpu && kernel.rules.contains(permit::kMatrix.name) &&
         !llvm::is_contained(kernel.needs.written, axis) && flat > 1 &&
         graph.axes[axis].extent % flat;
}

double Tuner::cost() const {
  ScheduledKernel kernel = buildKernel(graph, root, choices);
  return kernel.hasIdleKnob ? INFINITY : costOf(graph, kernel);
}

bool Tuner::attempt(const Setting &setting) {
  Setting before;
  SmallVector<std::string> added;
  for (const auto &[name, answer] : setting) {
    if (auto found = choices.find(name); found != choices.end())
      before.push_back(*found);
    else
      added.push_back(name);
  }
  apply(setting);
  if (double seconds = cost(); seconds < best * margin) {
    best = seconds;
    return true;
  }
  apply(before);
  for (const std::string &name : added)
    choices.erase(name);
  return false;
}

/// The largest answer to `Topic::Flat`, up to `wanted`, that is on offer.
static int64_t nearestFlat(const ScheduledKernel &kernel, unsigned axis,
                           int64_t wanted) {
  int64_t nearest = 1;
  for (const Question &question : kernel.questions)
    if (question.topic == Topic::Flat && question.subject == axis)
      for (int64_t option : question.options)
        if ((option < 0) == (wanted < 0) &&
            std::abs(option) <= std::abs(wanted))
          nearest = option;
  return nearest;
}

/// Accumulators, a row of the vector operand and one broadcast fill the
/// registers.
static int64_t rowsFor(int64_t vectors, const Target &target) {
  return std::min<int64_t>(8, (target.vectorRegisters - 1) / vectors - 1);
}

/// The fewest rows that take no more steps along `extent` than `rows` do.
static int64_t evenRows(int64_t rows, int64_t extent) {
  return llvm::divideCeilSigned(extent, llvm::divideCeilSigned(extent, rows));
}

/// Each contraction gets rows against the same lanes: along its longest axis
/// that the lanes' operand lacks, or the last such axis.
Tuner::Setting Tuner::tileForAll(const ScheduledKernel &plain, unsigned lanes,
                                 int64_t vectors, bool innermost) const {
  int64_t width = nearestFlat(plain, lanes, onLanes(vectors));
  Setting tile{{key(Topic::Flat, lanes), width}};
  for (const auto &[first, last] : plain.contractions) {
    DigitSet across = first.depth(lanes)  ? last
                      : last.depth(lanes) ? first
                                          : DigitSet();
    if (across.empty())
      continue;
    SmallVector<unsigned, 8> axes = across.axes();
    unsigned rows =
        innermost ? axes.back() : *llvm::max_element(axes, [&](auto a, auto b) {
          return graph.axes[a].extent < graph.axes[b].extent;
        });
    std::pair answer(
        key(Topic::Flat, rows),
        nearestFlat(plain, rows,
                    evenRows(rowsFor(std::abs(width), graph.target),
                             graph.axes[rows].extent)));
    if (!llvm::is_contained(tile, answer))
      tile.push_back(answer);
  }
  return tile;
}

SmallVector<Tuner::Setting> Tuner::starts() {
  constexpr size_t kMostAxes = 5;
  reset();
  ScheduledKernel plain = buildKernel(graph, root, choices);
  if (graph.target.gpu)
    return findGpuStarts(graph, plain, number);
  auto longest = [&](SmallVector<unsigned> axes) {
    llvm::stable_sort(axes, [&](unsigned a, unsigned b) {
      return graph.axes[a].extent > graph.axes[b].extent;
    });
    axes.truncate(std::min(axes.size(), kMostAxes));
    return axes;
  };

  int64_t wide = graph.target.vectorRegisters / 8;

  SmallVector<Setting> settings{{}};
  auto add = [&](const Setting &setting) {
    if (!llvm::is_contained(settings, setting))
      settings.push_back(setting);
  };
  for (unsigned lanes : longest(plain.needs.axes)) {
    std::string flat = key(Topic::Flat, lanes);
    add({{flat, nearestFlat(plain, lanes, onLanes(4))}});
    add({{flat, nearestFlat(plain, lanes, onLanes(1))}});
    // Passes down columns stay in cache if they take a few columns at a time.
    if (llvm::is_contained(plain.heldAxes, lanes) && !plain.contracts())
      for (int64_t vectors : {2, 4, 8})
        add({{flat, nearestFlat(plain, lanes, onLanes(vectors))},
             {key(Topic::OuterOrder, lanes), 0}});
    // A transpose goes by blocks: in registers, and perhaps in cache too.
    for (unsigned rows : longest(plain.needs.axes)) {
      if (rows == lanes || !plain.heldAxes.empty())
        continue;
      if (int64_t side = nearestFlat(plain, rows, graph.target.lanes());
          side > 1) {
        Setting block{{flat, nearestFlat(plain, lanes, onLanes(1))},
                      {key(Topic::Flat, rows), side}};
        add(block);
        block.append(
            {{key(Topic::Block, rows), 4}, {key(Topic::Block, lanes), 16}});
        add(block);
      }
    }
    for (int64_t vectors : {wide, wide + 1, wide / 2})
      for (bool innermost : {false, true})
        if (Setting tile = tileForAll(plain, lanes, vectors, innermost);
            tile.size() > 2)
          add(tile);
    for (unsigned rows : longest(plain.heldAxes)) {
      if (rows == lanes)
        continue;

      for (int64_t vectors : {wide, wide + 1, wide / 2, int64_t{1}}) {
        int64_t width = nearestFlat(plain, lanes, onLanes(vectors));
        int64_t height = evenRows(rowsFor(std::abs(width), graph.target),
                                  graph.axes[rows].extent);
        Setting tile{
            {flat, width},
            {key(Topic::Flat, rows), nearestFlat(plain, rows, height)}};
        add(tile);
        // With the lanes outermost, one packed panel serves all rows.
        tile.emplace_back(key(Topic::OuterOrder, lanes), 0);
        if (lanes != plain.needs.axes.front() &&
            llvm::is_contained(plain.heldAxes, lanes))
          add(tile);
      }
    }
  }
  return settings;
}

void Tuner::startFrom(const Setting &start) {
  reset();
  apply(start);
  ScheduledKernel kernel = buildKernel(graph, root, choices);
  best = costOf(graph, kernel);
  if (usesFragments(kernel)) {
    unsigned rows = kernel.needs.roles->common;
    // The longest workgroups should come first, and those that run at once
    // should share their factors.
    if (kernel.op->getNarrowed())
      attempt({{key(Topic::OuterOrder, rows), 0}});
    attempt({{key(Topic::Block, rows), 8}});
    for (const Question &question : kernel.questions)
      if (llvm::is_contained({Topic::Restage, Topic::Prefetch, Topic::Persist},
                             question.topic))
        tryOtherAnswers(question);
    return;
  }
  if (graph.target.gpu) {
    for (const Question &question : kernel.questions)
      if (llvm::is_contained({Topic::Cores, Topic::Pad, Topic::Run},
                             question.topic))
        tryOtherAnswers(question);
    return;
  }
  size_t reductions = llvm::count_if(*kernel.op->getBody(), [](Operation &op) {
    return op.hasTrait<Reduction>() && !ReduceOp(&op).getThrough();
  });
  // Each further reduction may want a register tile of its own.
  for (unsigned axis : kernel.needs.axes) {
    if (reductions < 2 || choices.contains(key(Topic::Flat, axis)))
      continue;
    for (int64_t wanted : {onLanes(2), int64_t{6}})
      if (int64_t flat = nearestFlat(kernel, axis, wanted);
          !leavesTail(graph, kernel, axis, flat))
        attempt({{key(Topic::Flat, axis), flat}});
  }
  // What one step of a walk stores should stay in the nearest cache.
  for (unsigned axis : kernel.running.axes())
    for (int64_t block : {16, 8, 4, 2})
      attempt({{key(Topic::Block, axis), block}});
  // Several panels side by side reuse the rows while they are in cache.
  if (kernel.contracts())
    for (unsigned axis : kernel.onLanes.axes())
      attempt({{key(Topic::Block, axis), 4}});
  attempt({{key(Topic::Cores, 0), 0}});
}

void Tuner::rough() {
  constexpr size_t kFinalists = 3;
  SmallVector<std::pair<double, Setting>> ranked;
  for (Setting &start : starts()) {
    reset();
    apply(start);
    ranked.emplace_back(cost(), std::move(start));
  }
  llvm::stable_sort(ranked, llvm::less_first());
  ranked.truncate(std::min(ranked.size(), kFinalists));
  for (auto &[seconds, start] : ranked) {
    startFrom(start);
    seconds = best;
  }
  startFrom(llvm::min_element(ranked, llvm::less_first())->second);
}

bool Tuner::tryOtherAnswers(const Question &question) {
  bool improved = false;
  for (int64_t option : question.options)
    if (option != question.answer)
      improved |= attempt({{question.key, option}});
  return improved;
}

bool Tuner::refine() {
  ScheduledKernel kernel = buildKernel(graph, root, choices);
  best = costOf(graph, kernel);
  // The starts with fragments are near the unit's peak, where measured times
  // differ by less than the model's error.
  llvm::SaveAndRestore scope(margin,
                             usesFragments(kernel) ? 1 - kNearTie : margin);
  bool improved = false;
  for (Question question : kernel.questions) {
    if (question.topic == Topic::Flat)
      llvm::erase_if(question.options, [&](int64_t flat) {
        return leavesTail(graph, kernel, question.subject, flat);
      });
    improved |= !question.isRegionWide() && tryOtherAnswers(question);
  }
  return improved;
}
