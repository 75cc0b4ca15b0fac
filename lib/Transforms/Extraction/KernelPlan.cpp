#include "KernelPlan.h"

#include "../RuleNames.h"
#include "Luminal/Dialect/Elements.h"
#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;
using Step = KernelPlan::Step;

unsigned KernelRoot::number(const RegionGraph &graph) const {
  if (result == term->result)
    return term->number;
  return graph.classes.size() +
         (llvm::find(graph.results, result) - graph.results.begin());
}

const Step *Step::half() const {
  const Step *step = isa_and_nonnull<CastOp>(node) && term->element.isF32()
                         ? operands.front()
                         : this;
  return step->term->element.isF16() ? step : nullptr;
}

bool Step::sumsHalves() const {
  return isa_and_nonnull<SumReduceOp>(node) && operands.size() == 1 &&
         isa_and_nonnull<MulOp>(operands[0]->node) &&
         llvm::all_of(operands[0]->operands,
                      [](const Step *factor) { return factor->half(); });
}

KernelPlan::KernelPlan(const RegionGraph &graph, Answers &answers,
                       KernelRoot root, bool atLoad)
    : graph(graph), answers(answers), root(root), atLoad(atLoad) {
  visit(*root.term);
  if (isStacked(*root.term))
    for (const TermClass *part : root.term->stack)
      stack.push_back(&visit(*part));
  findProducts();
  findWalks();
  findSharing();
}

bool KernelPlan::isGlobal(const TermClass &term) {
  if (atLoad || term.cut == Cut::Never ||
      (&term == root.term && root.result == term.result))
    return false;
  // What lies between the parts of a stack would need the stack.
  if (term.partialAxis() && isStacked(*root.term) &&
      term.partialAxis() == root.term->partialAxis())
    return false;
  return term.cut == Cut::Always || isStacked(term) ||
         answers.askWhether(Topic::Global, term.number,
                            term.cut == Cut::AtFirst);
}

/// Whether a region-wide answer decides on `node`, rather than each kernel.
static bool isChosenJointly(Operation *node) {
  return isa<ReindexOp>(node) ||
         llvm::any_of(std::array{kScanPrefix, kSwapSums, kHoistFactor,
                                 kDistribute, kRebaseRunning, kRebaseChunk},
                      [&](StringRef rule) { return isMadeBy(node, rule); });
}

/// First comes a view of what is stored anyway, then what the region's answers
/// call for, then stored partial results, and else the class's definition.
Operation *KernelPlan::chooseNode(const TermClass &term) {
  if (atLoad || term.nodes.size() == 1)
    return term.definition();
  auto operandOf = [&](Operation *node) -> const TermClass & {
    return graph.classOf(node->getOperand(0));
  };
  for (Operation *node : term.nodes)
    if (isa<ReindexOp>(node) && isGlobal(operandOf(node)))
      return node;
  if (term.shortcut &&
      answers.askWhether(Topic::Shortcut, term.number,
                         isMadeBy(term.definition(), kSwapSums)))
    return term.shortcut;
  if (term.family)
    if (Operation *node = term.nodeIn(Form(answers.ask(
            Topic::Form, *term.family, graph.families[*term.family].forms))))
      return node;

  Options options;
  for (auto [position, node] : llvm::enumerate(term.nodes)) {
    if (node != term.definition() && isChosenJointly(node))
      continue;
    if (ReduceOp(node) && operandOf(node).partialAxis() != term.partialAxis() &&
        isGlobal(operandOf(node)))
      return node;
    options.push_back(static_cast<int64_t>(position));
  }
  return term.nodes[answers.ask(Topic::Node, term.number, options)];
}

static unsigned ownWeight(Operation *node) {
  auto call = dyn_cast<CallOp>(node);
  bool cheap = call ? call.getCallee() < Function::Exp &&
                          call.getCallee() != Function::Div &&
                          call.getCallee() != Function::Quotient
                    : isa<AddOp, MulOp, LessThanOp, CastOp, ContiguousOp>(node);
  return isLeaf(node) ? 0 : cheap ? 1 : KernelPlan::kHeavy;
}

Step &KernelPlan::visit(const TermClass &term) {
  if (Step *step = known.lookup(term.number))
    return *step;
  Step &step = steps.emplace_back();
  known[term.number] = &step;
  step.term = &term;
  if (isGlobal(term)) {
    step.stored = &term;
  } else {
    step.node = chooseNode(term);
    auto operands = graph.operandsOf(step.node);
    // A view that was not pushed reads its operand from global memory.
    if (isa<ReindexOp>(step.node)) {
      step.stored = operands.front();
      operands.erase(operands.begin());
    }
    step.weight = ownWeight(step.node);
    step.isConstant = !step.stored && !step.reduces() && !step.runs();
    step.hasLoops = step.reduces() || step.runs();
    step.readsNothing = step.isConstant && !readsTensor(step.node);
    if (auto load = dyn_cast<LoadOp>(step.node))
      step.isConstant = llvm::is_contained(
          RegionOp(graph.region).getConstants(),
          cast<BlockArgument>(load.getSource()).getArgNumber());
    for (const TermClass *operand : operands) {
      Step &below = visit(*operand);
      step.operands.push_back(&below);
      if (!llvm::is_contained(below.users, &step))
        below.users.push_back(&step);
      step.isConstant &= below.isConstant;
      step.readsNothing &= below.readsNothing;
      step.hasLoops |= below.hasLoops;
      // What varies along less is hoisted or stored, so it costs nothing here.
      if (operand->digits == term.digits)
        step.weight = std::min(kHeavy, step.weight + below.weight);
    }
    if (step.readsNothing && !isa<FloatType>(term.element))
      step.weight = std::min(step.weight, 1U);
  }
  order.push_back(&step);
  return step;
}

bool KernelPlan::walksSteps(const Step &step) const {
  return step.reduces() &&
         running.contains(ReduceOp(step.node).getOver().getDigits());
}

void KernelPlan::findWalks() {
  for (const Step *step : order)
    if (auto scan = dyn_cast_or_null<ScanOp>(step->node);
        scan && scan.getOver().getLoops().size() == 1)
      running |= scan.getOver().getDigits();
  for (const Step *step : order) {
    if (!walksSteps(*step))
      continue;
    DigitSet digits = step->term->digits;
    DigitSet &all = common.try_emplace(ReduceOp(step->node).getAxis(), digits)
                        .first->second;
    all = all & digits;
  }
}

/// Walks from the root, tracking in whose loops each value would be computed.
void KernelPlan::findSharing() {
  struct Passes {
    llvm::SmallPtrSet<const Step *, 4> owners;
    DigitSet axes;
  };
  DenseMap<const Step *, Passes> passes;
  passes[&top()].owners.insert(nullptr);
  for (const Step *part : stack)
    passes[part].owners.insert(nullptr);
  for (Step *step : llvm::reverse(order)) {
    Passes own = passes[step];
    if (own.owners.size() > 1 && step->weight >= kHeavy)
      step->sharedAcross = own.axes;
    if (step->sharedAcross || step->reduces() || step->runs()) {
      bool chained = step->reduces() && step->users.size() == 1 &&
                     step->users.front()->reduces();
      own.owners.clear();
      own.owners.insert(step);
      own.axes = chained ? own.axes : DigitSet();
      if (step->reduces() && !walksSteps(*step))
        own.axes |= ReduceOp(step->node).getOver().getDigits();
    }
    for (Step *operand : step->operands) {
      passes[operand].owners.insert_range(own.owners);
      passes[operand].axes |= own.axes;
    }
  }
}

int64_t KernelPlan::chunkOf(unsigned axis) {
  constexpr int64_t kChunksPerCore = 4, kLongest = 1 << 16;
  int64_t extent = graph.axes[axis].extent;
  int64_t usual =
      std::min(kLongest, extent / (kChunksPerCore * graph.target.cores));
  Options options{2};
  for (int64_t size = 4; size < extent; size *= 2)
    options.insert(size <= usual ? options.begin() : options.end(), size);
  return answers.ask(Topic::Chunk, axis, options);
}

int64_t luminal::alignedRow(const RegionGraph &graph, const TermClass &term,
                            unsigned axis) {
  /// A row of so many lines is padded to whole lines.
  constexpr int64_t kLines = 8;
  const Target &target = graph.target;
  int64_t bytes = elementBytes(term.element),
          row = graph.axes[axis].extent * bytes;
  if (!target.gpu || !target.gpu->fragmentDepth ||
      !graph.rules.has(permit::kAlign.name) || !isa<FloatType>(term.element) ||
      term.digits.axes().size() < 2 || row == bytes ||
      row % target.vectorBytes == 0)
    return 0;
  int64_t unit =
      row < kLines * target.lineBytes ? target.vectorBytes : target.lineBytes;
  return llvm::divideCeilSigned(row, unit) * unit / bytes;
}

Layout KernelPlan::layoutOf(const TermClass &term) {
  return isStacked(term) ? inStack(term, ownLayoutOf(*term.stack.front()))
                         : ownLayoutOf(term);
}

Layout KernelPlan::ownLayoutOf(const TermClass &term) {
  if (StoreOp result = term.result)
    return {result.getType(),
            llvm::to_vector(result.getSubscripts().getResults())};
  auto axes = term.digits.axes();
  std::optional<unsigned> partial = term.partialAxis();
  if (partial) {
    llvm::erase(axes, *partial);
    axes.insert(axes.begin(), *partial);
  }
  if (!axes.empty() && graph.rules.has(permit::kReorder.name)) {
    auto inner = static_cast<unsigned>(answers.ask(
        Topic::Layout, term.number, Options(axes.rbegin(), axes.rend())));
    llvm::erase(axes, inner);
    axes.push_back(inner);
  }

  Layout layout;
  SmallVector<int64_t> shape;
  for (unsigned axis : axes) {
    int64_t unit = axis == partial ? chunkOf(axis) : 1;
    shape.push_back(llvm::divideCeilSigned(graph.axes[axis].extent, unit));
    layout.subscripts.push_back(
        getAffineDimExpr(axis, term.element.getContext()).floorDiv(unit));
  }
  // Only a copy is padded, since a reduction might walk the same axis.
  if (isa<LoadOp>(term.definition()) &&
      term.definition()->getNumOperands() == 1 && term.nodes.size() == 1 &&
      !axes.empty()) {
    int64_t row = alignedRow(graph, term, axes.back());
    layout.isPadded = row > 0;
    shape.back() = std::max(shape.back(), row);
  }
  layout.type = RankedTensorType::get(shape, term.element);
  return layout;
}

SmallVector<AffineExpr> KernelPlan::subscriptsOf(const Step &step) {
  if (!step.node)
    return layoutOf(*step.stored).subscripts;
  if (auto leaf = dyn_cast<LoadOp>(step.node))
    return llvm::to_vector(leaf.getSubscripts().getResults());
  return {};
}

Layout KernelPlan::output() {
  if (!root.result)
    return layoutOf(*root.term);
  return {root.result.getType(),
          llvm::to_vector(root.result.getSubscripts().getResults())};
}

SmallVector<Contraction, 2> KernelPlan::contractions() const {
  SmallVector<Contraction, 2> found;
  for (const Step *step : order) {
    const Step *summand = step->reduces() ? step->operands.front() : nullptr;
    if (!summand || summand->operands.empty() || summand->reduces() ||
        llvm::any_of(summand->operands, [&](const Step *operand) {
          return operand->term->digits == summand->term->digits;
        }))
      continue;
    DigitSet kept =
        step->term->digits - DigitSet::of(ReduceOp(step->node).getAxis());
    // A chain of reductions adds into the accumulators of its last.
    for (const Step *link = step;
         link->users.size() == 1 && link->users[0]->reduces();
         link = link->users[0])
      kept = kept - DigitSet::of(ReduceOp(link->users[0]->node).getAxis());
    DigitSet first = summand->operands.front()->term->digits & kept,
             last = summand->operands.back()->term->digits & kept;
    found.push_back({first - last, last - first});
  }
  return found;
}

Tiling::Needs KernelPlan::needs() {
  Tiling::Needs needs;
  needs.vector = graph.target.lanes();
  if (Layout layout = output(); layout.isPadded)
    needs.padded = layout.padding();
  llvm::SetVector<unsigned> axes;
  auto addGrain = [&](ArrayRef<AffineExpr> subscripts) {
    if (DigitSet::of(subscripts).axes().size() > 1)
      needs.grains |= DigitSet::of(subscripts.back());
  };
  addGrain(output().subscripts);
  for (AffineExpr subscript : output().subscripts)
    axes.insert_range(DigitSet::of(subscript).axes());
  llvm::append_range(needs.written, axes);
  needs.everywhere = DigitSet::of(output().subscripts);
  for (Step *step : llvm::reverse(order)) {
    axes.insert_range(step->term->digits.axes());
    std::optional<unsigned> partial = step->term->partialAxis();
    if (partial && (step->stored || step == &top()))
      needs.chunks[*partial] = chunkOf(*partial);
    if (partial && step->term->digits.depth(*partial) == 1)
      needs.split |= DigitSet::of(*partial);
    if (step->reduces())
      axes.insert(ReduceOp(step->node).getAxis());
    if (auto scan = dyn_cast_or_null<ScanOp>(step->node);
        scan && scan.getOver().getLoops().size() > 1)
      needs.serial |= scan.getOver().getDigits();
    needs.reduces |= step->reduces();
    needs.multipliesHalves |= step->sumsHalves();
    if (step->reduces())
      needs.everywhere = needs.everywhere & step->term->digits;
    addGrain(subscriptsOf(*step));
    if (step->reduces() && step->term->partialAxis() && !step->users.empty())
      needs.awaited |= DigitSet::of(ReduceOp(step->node).getAxis());
    if (graph.target.gpu && graph.target.gpu->fragmentDepth &&
        isa<FloatType>(step->term->element) &&
        (step == &top() || !subscriptsOf(*step).empty()))
      needs.vector =
          std::max(needs.vector, graph.target.vectorBytes /
                                     elementBytes(step->term->element));
  }
  llvm::append_range(needs.axes, axes);
  for (auto [axis, chunk] : needs.chunks)
    if (!running.depth(axis) && llvm::none_of(order, [&](const Step *step) {
          return step->term->digits.depth(axis) > 1;
        }))
      needs.joined.insert({axis, 0});
  llvm::erase_if(needs.written, [&](unsigned axis) {
    return needs.chunks.contains(axis) || needs.serial.depth(axis);
  });
  // Workgroups share nothing, so their axes are those that repeat no reduction.
  if (graph.target.gpu)
    std::ranges::stable_partition(needs.axes, [&](unsigned axis) {
      return needs.everywhere.depth(axis) > 0;
    });
  // Reductions share their steps only inside loops that all of them vary along.
  for (unsigned walked : running.axes())
    std::ranges::stable_partition(needs.axes, [&](unsigned axis) {
      return common.lookup(walked).depth(axis) > 0;
    });
  std::ranges::stable_partition(
      needs.axes, [&](unsigned axis) { return !needs.serial.depth(axis); });
  needs.products = products;
  needs.roles = findRoles(graph, needs);
  return needs;
}
