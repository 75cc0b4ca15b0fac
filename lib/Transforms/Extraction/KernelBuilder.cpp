#include "KernelBuilder.h"

#include "TermBuilder.h"

using namespace mlir;
using namespace mlir::luminal;
using Step = KernelPlan::Step;

/// By default, the fewest outer loops that give every core several tasks.
static void dealToCores(const RegionGraph &graph, Answers &answers,
                        const Tiling &tiling, DigitSet serial, Tile &tile) {
  constexpr int64_t kTasksPerCore = 8;
  if (graph.target.cores == 1 || !graph.rules.has(permit::kParallelize.name))
    return;
  Options options{0};
  int64_t tasks = 1;
  for (auto [i, loop] : llvm::enumerate(tile)) {
    if (loop.isFlat() || serial.contains(loop.digit))
      break;
    options.insert(tasks < kTasksPerCore * graph.target.cores ? options.begin()
                                                              : options.end(),
                   static_cast<int64_t>(i + 1));
    tasks *= tiling.axis(loop.digit.axis).steps(loop.digit.level);
  }
  for (TileDigit &loop :
       MutableArrayRef(tile).take_front(answers.ask(Topic::Cores, 0, options)))
    loop.mapping = Mapping::Cores;
}

/// By default, all the outer first digits that repeat no reduction. With
/// fragments a middle digit only orders the workgroups.
static void dealToWorkgroups(const RegionGraph &graph, Answers &answers,
                             const Tiling::Needs &needs, const Tiling &tiling,
                             Tile &tile) {
  if (!graph.rules.has(permit::kParallelize.name))
    return;
  Options options{0};
  bool isUsual = true;
  for (auto [i, loop] : llvm::enumerate(tile)) {
    if (loop.isFlat() || needs.serial.contains(loop.digit))
      break;
    isUsual &= (loop.digit.level == 0 || tiling.fragments) &&
               needs.everywhere.contains(loop.digit);
    options.insert(isUsual ? options.begin() : options.end(),
                   static_cast<int64_t>(i + 1));
  }
  for (TileDigit &loop :
       MutableArrayRef(tile).take_front(answers.ask(Topic::Cores, 0, options)))
    loop.mapping = Mapping::Cores;
}

static void updateInPlace(const RegionGraph &graph, KernelRoot root,
                          ScheduledKernel &kernel) {
  if (!root.result || !RegionOp(graph.region).getUpdates() ||
      !graph.rules.has(permit::kUpdate.name))
    return;
  LoadOp kept = kernel.op->getKeptLoad().second;
  if (!kept ||
      kernel.inputs[cast<BlockArgument>(kept.getSource()).getArgNumber()] !=
          KernelInput(0U))
    return;
  kernel.op->setInPlace(true);
  kernel.rules.insert(permit::kUpdate.name);
}

ScheduledKernel luminal::buildKernel(const RegionGraph &graph, KernelRoot root,
                                     Choices &choices,
                                     const Answers::Dice *dice) {
  Answers answers(choices, root.number(graph), dice);
  KernelPlan plan(graph, answers, root);
  Tiling::Needs needs = plan.needs();
  Tiling tiling(graph, answers, needs);
  Layout output = plan.output();
  Tile tile = tiling.order(root.result ? DigitSet::of(output.subscripts)
                                       : root.term->digits);
  if (tiling.workgroup)
    dealToWorkgroups(graph, answers, needs, tiling, tile);
  else
    dealToCores(graph, answers, tiling, needs.serial, tile);

  ScheduledKernel kernel;
  TermBuilder(graph, answers, plan, tiling, kernel).build(output, tile, false);
  if (tiling.usesBlocks())
    kernel.rules.insert(permit::kTile.name);
  if (tiling.reorders())
    kernel.rules.insert(permit::kReorder.name);
  for (const Step *step : plan.order)
    if (step->node)
      kernel.nodes.emplace_back(step->term, step->node);
  kernel.needs = std::move(needs);
  kernel.running = plan.running;
  kernel.contractions = plan.contractions();
  kernel.hasIdleKnob = kernel.onLanes.axes().size() < tiling.countLanesAxes() ||
                       ((tiling.matrix || tiling.fragments) &&
                        !kernel.rules.contains(permit::kMatrix.name));
  updateInPlace(graph, root, kernel);
  priceKernel(graph, root, kernel);
  if (kernel.mayPrefetch && graph.rules.has(permit::kFetch.name) &&
      answers.askWhether(Topic::Prefetch, 0, true)) {
    kernel.op->setPrefetched(true);
    kernel.rules.insert(permit::kFetch.name);
  }
  kernel.questions = std::move(answers.questions);
  kernel.settled = std::move(answers.settled);
  return kernel;
}

ScheduledKernel luminal::buildPacking(const RegionGraph &graph,
                                      const Packing &packing) {
  Choices none;
  Answers answers(none, 0, nullptr);
  KernelPlan plan(graph, answers, {packing.term, nullptr}, /*atLoad=*/true);
  ScheduledKernel kernel;
  // The subscripts give the layout, so a GPU can take one point in each thread.
  if (graph.target.gpu) {
    Tiling::Needs needs = plan.needs();
    needs.padded.reset();
    if (packing.row)
      needs.padded = layoutOf(packing).padding();
    Tiling tiling(graph, answers, needs);
    Tile tile = tiling.order(packing.term->digits);
    dealToWorkgroups(graph, answers, needs, tiling, tile);
    TermBuilder(graph, answers, plan, tiling, kernel)
        .build(layoutOf(packing), tile, true);
    return kernel;
  }
  llvm::SmallDenseMap<unsigned, Axis> sizes;
  for (auto [loop, axis] : llvm::zip(packing.digits, packing.sizes))
    sizes[loop.digit.axis] = axis;
  Tiling tiling(sizes);
  Tile tile = packing.digits;
  if (!tile.empty() && graph.target.cores > 1 &&
      graph.rules.has(permit::kParallelize.name))
    tile.front().mapping = Mapping::Cores;
  TermBuilder(graph, answers, plan, tiling, kernel)
      .build(layoutOf(packing), tile, true);
  return kernel;
}
