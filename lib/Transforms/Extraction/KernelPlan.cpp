#include "KernelPlan.h"

#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;
using Step = KernelPlan::Step;

/// The weight from which a value is worth storing rather than computing twice.
constexpr unsigned kHeavy = 8;

unsigned KernelRoot::number(const RegionGraph &graph) const {
  if (result == term->result)
    return term->number;
  return graph.classes.size() +
         (llvm::find(graph.results, result) - graph.results.begin());
}

KernelPlan::KernelPlan(const RegionGraph &graph, Answers &answers,
                       KernelRoot root, bool atLoad)
    : graph(graph), answers(answers), root(root), atLoad(atLoad) {
  visit(*root.term);
  findSharing();
}

bool KernelPlan::isGlobal(const TermClass &term) {
  if (atLoad || term.cut == Cut::Never ||
      (&term == root.term && root.result == term.result))
    return false;
  return term.cut == Cut::Always ||
         answers.askWhether(Topic::Global, term.number,
                            term.cut == Cut::AtFirst);
}

/// The default is the node that reads what is stored anyway, and else the
/// oldest that needs no view.
Operation *KernelPlan::chooseNode(const TermClass &term) {
  Options options;
  for (auto [position, node] : llvm::enumerate(term.nodes)) {
    if (term.nodes.size() > 1 && (isa<ReindexOp>(node) || ReduceOp(node))) {
      const TermClass &input = graph.classOf(node->getOperand(0));
      if ((isa<ReindexOp>(node) || input.partialAxis() != term.partialAxis()) &&
          isGlobal(input))
        return node;
    }
    if (!isa<ReindexOp>(node))
      options.push_back(static_cast<int64_t>(position));
  }
  if (options.empty())
    return term.nodes.front();
  return term.nodes[atLoad ? options.front()
                           : answers.ask(Topic::Node, term.number, options)];
}

static unsigned ownWeight(Operation *node) {
  auto call = dyn_cast<CallOp>(node);
  bool cheap = call ? call.getCallee() < Function::Exp &&
                          call.getCallee() != Function::Div &&
                          call.getCallee() != Function::Quotient
                    : isa<AddOp, MulOp, LessThanOp, CastOp, ContiguousOp>(node);
  return isLeaf(node) ? 0 : cheap ? 1 : kHeavy;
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
    step.isConstant = !step.stored && !step.reduces();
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
      // What varies along less is hoisted or stored, so it costs nothing here.
      if (operand->digits == term.digits)
        step.weight = std::min(kHeavy, step.weight + below.weight);
    }
  }
  order.push_back(&step);
  return step;
}

/// Walks from the root, tracking in whose loops each value would be computed.
void KernelPlan::findSharing() {
  struct Passes {
    llvm::SmallPtrSet<const Step *, 4> owners;
    DigitSet axes;
  };
  DenseMap<const Step *, Passes> passes;
  passes[&top()].owners.insert(nullptr);
  for (Step *step : llvm::reverse(order)) {
    Passes own = passes[step];
    if (own.owners.size() > 1 && step->weight >= kHeavy)
      step->sharedAcross = own.axes;
    if (step->sharedAcross || step->reduces()) {
      bool chained = step->reduces() && step->users.size() == 1 &&
                     step->users.front()->reduces();
      own.owners.clear();
      own.owners.insert(step);
      own.axes = chained ? own.axes : DigitSet();
      if (step->reduces())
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

Layout KernelPlan::layoutOf(const TermClass &term) {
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
  layout.type = RankedTensorType::get(shape, term.element);
  return layout;
}

Layout KernelPlan::output() {
  if (!root.result)
    return layoutOf(*root.term);
  return {root.result.getType(),
          llvm::to_vector(root.result.getSubscripts().getResults())};
}

bool KernelPlan::contracts() const {
  return llvm::any_of(order, [](const Step *step) {
    if (!step->reduces())
      return false;
    const Step *summand = step->operands.front();
    return !summand->operands.empty() && !summand->reduces() &&
           llvm::none_of(summand->operands, [&](const Step *operand) {
             return operand->term->digits == summand->term->digits;
           });
  });
}

Tiling::Needs KernelPlan::needs() {
  Tiling::Needs needs;
  llvm::SetVector<unsigned> axes;
  auto addGrain = [&](ArrayRef<AffineExpr> subscripts) {
    if (DigitSet::of(subscripts).axes().size() > 1)
      needs.grains |= DigitSet::of(subscripts.back());
  };
  addGrain(output().subscripts);
  for (AffineExpr subscript : output().subscripts)
    axes.insert_range(DigitSet::of(subscript).axes());
  for (Step *step : llvm::reverse(order)) {
    axes.insert_range(step->term->digits.axes());
    std::optional<unsigned> partial = step->term->partialAxis();
    if (partial && (step->stored || step == &top()))
      needs.chunks[*partial] = chunkOf(*partial);
    if (partial && step->term->digits.depth(*partial) == 1)
      needs.split |= DigitSet::of(*partial);
    if (step->reduces())
      axes.insert(ReduceOp(step->node).getAxis());
    needs.reduces |= step->reduces();
    if (auto leaf = dyn_cast_or_null<LoadOp>(step->node))
      addGrain(leaf.getSubscripts().getResults());
    else if (!step->node)
      addGrain(layoutOf(*step->stored).subscripts);
  }
  llvm::append_range(needs.axes, axes);
  return needs;
}
