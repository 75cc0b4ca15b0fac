#include "RegionGraph.h"

#include "../RuleNames.h"
#include "../Subscripts.h"
#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;

std::optional<unsigned> TermClass::partialAxis() const {
  for (unsigned axis : digits.axes())
    if (digits.depth(axis) < kDigits)
      return axis;
  return std::nullopt;
}

Operation *TermClass::definition() const {
  const auto *found = llvm::find_if_not(nodes, llvm::IsaPred<ReindexOp>);
  return found == nodes.end() ? nodes.front() : *found;
}

RegionGraph::RegionGraph(RegionOp region, Target target, RuleSet rules)
    : region(region), target(std::move(target)), rules(std::move(rules)),
      axes(region.getAxes().getAxes()) {
  EGraphOp graph = region.getEGraph();
  for (EClassOp eclass : graph.getOps<EClassOp>()) {
    TermClass &term = classes.emplace_back();
    numbers[eclass] = term.number = classes.size() - 1;
    term.element = elementType(eclass);
    term.digits = digitsOf(eclass);
    for (Value node : eclass.getNodes()) {
      // The graph may have been saturated with more rules than are now allowed.
      auto rule = node.getDefiningOp()->getAttrOfType<StringAttr>(kRuleAttr);
      if (rule && !term.nodes.empty() && !this->rules.has(rule))
        continue;
      auto offer = node.getDefiningOp<ContiguousOp>();
      if (!offer || term.nodes.empty())
        term.nodes.push_back(node.getDefiningOp());
      else if (offer.getMemory())
        term.offers[static_cast<size_t>(*offer.getMemory())] = offer;
    }
  }
  for (auto [result, eclass] :
       llvm::zip(graph.getResults(), graph.getBody()->back().getOperands())) {
    unsigned number = numbers.at(eclass);
    numbers[result] = number;
  }
  for (Value result : region.getYielded()) {
    auto store = result.getDefiningOp<StoreOp>();
    results.push_back(store);
    TermClass &term = classes[numbers.at(store.getInput())];
    if (!term.result && !isLeaf(term.nodes.front()) &&
        term.digits == DigitSet::of(store.getSubscripts().getResults()))
      term.result = store;
  }
  for (ValueRange tensors :
       {ValueRange(region.getBody()->getArguments()), region.getYielded()})
    for (Value tensor : tensors)
      tensorBytes += static_cast<double>(
          cast<ShapedType>(tensor.getType()).getNumElements() *
          elementBytes(elementType(tensor)));
  dropCircularNodes();
  for (TermClass &term : classes)
    for (Operation *node : llvm::drop_begin(term.nodes))
      if (isMadeBy(node, kSwapSums) || isMadeBy(node, kScanPrefix))
        term.shortcut = node;
  chooseCuts();
  cutBeforeWidening();
  keepStepsInside();
  findFamilies();
  findStacks();
}

SmallVector<const TermClass *, 3>
RegionGraph::operandsOf(Operation *node) const {
  SmallVector<const TermClass *, 3> operands;
  for (Value operand : node->getOperands())
    if (isa<TermType>(operand.getType()))
      operands.push_back(&classOf(operand));
  return operands;
}

double RegionGraph::bytesOf(const TermClass &term) const {
  return countPoints(term.digits, axes) *
         static_cast<double>(elementBytes(term.element));
}

/// First nodes never form a circle. Any other node stays only if its operands
/// cannot lead back to its class, so no joint choice forms one either.
void RegionGraph::dropCircularNodes() {
  std::vector<SmallVector<unsigned, 4>> below(classes.size());
  for (const TermClass &term : classes)
    for (Operation *node : term.nodes)
      for (const TermClass *operand : operandsOf(node))
        below[term.number].push_back(operand->number);

  std::vector<Operation *> seenFrom(classes.size());
  for (TermClass &term : classes) {
    auto leadsBack = [&](Operation *node) {
      SmallVector<unsigned> pending;
      for (const TermClass *operand : operandsOf(node))
        pending.push_back(operand->number);
      while (!pending.empty()) {
        unsigned next = pending.pop_back_val();
        if (next == term.number)
          return true;
        if (std::exchange(seenFrom[next], node) != node)
          llvm::append_range(pending, below[next]);
      }
      return false;
    };
    term.nodes.erase(
        std::remove_if(term.nodes.begin() + 1, term.nodes.end(), leadsBack),
        term.nodes.end());
  }
}

/// Extraction starts from the cuts at which fusing would repeat work, and the
/// cost model then removes those that do not pay.
void RegionGraph::chooseCuts() {
  constexpr double kLargestBytes = 0x1p32;
  std::vector<SmallVector<const TermClass *, 2>> users(classes.size());
  std::vector<bool> seen(classes.size());
  auto visit = [&](auto &self, const TermClass &term) -> void {
    if (seen[term.number])
      return;
    seen[term.number] = true;
    for (const TermClass *operand : operandsOf(term.nodes.front())) {
      if (!llvm::is_contained(users[operand->number], &term))
        users[operand->number].push_back(&term);
      self(self, *operand);
    }
    source.push_back(&term);
  };
  for (StoreOp store : results)
    visit(visit, classOf(store.getInput()));

  for (TermClass &term : classes) {
    // A partial reduction is stored as one value for each step of a first
    // digit.
    std::optional<unsigned> partial = term.partialAxis();
    bool storable = partial ? term.digits.depth(*partial) == 1 &&
                                  rules.has(permit::kTile.name)
                            : bytesOf(term) <= kLargestBytes;
    if (term.offer(Memory::Global) && storable &&
        !isa<ReindexOp>(term.nodes[0]))
      // The inner sum of a swapped pair is read many times.
      term.cut = ReduceOp(term.nodes[0]) && isMadeBy(term.nodes[0], kSwapSums)
                     ? Cut::AtFirst
                     : Cut::NotAtFirst;
  }

  // Whether each class reads a tensor. One that does not is cheap to repeat.
  std::vector<bool> reads(classes.size());
  for (const TermClass *visited : source) {
    TermClass &term = classes[visited->number];
    Operation *node = term.nodes.front();
    auto operands = operandsOf(node);
    reads[term.number] =
        readsTensor(node) || node->hasTrait<Reduction>() ||
        llvm::any_of(operands, [&](auto *o) { return reads[o->number]; });
    if (isLeaf(node))
      continue;
    ArrayRef<const TermClass *> own = users[term.number];
    bool repeated = own.size() > 1 || llvm::any_of(own, [&](auto *user) {
                      return isa<ReindexOp>(user->nodes.front()) ||
                             !term.digits.contains(user->digits);
                    });
    // A product that is only summed can be far larger than any tensor of the
    // program, so it is part of its sum even when nothing is inlined.
    bool isSummand = own.size() == 1 &&
                     own[0]->nodes[0]->hasTrait<Reduction>() &&
                     (isa<MulOp>(node) || node->hasTrait<Reduction>());
    if (term.result || (!rules.has(permit::kInline.name) && !isSummand) ||
        (!rules.has(permit::kRecompute.name) && repeated))
      term.cut = term.result || bytesOf(term) <= kLargestBytes ? Cut::Always
                                                               : term.cut;
    else if (term.cut != Cut::Never && repeated && reads[term.number] &&
             !term.offer(Memory::Constant))
      term.cut = Cut::AtFirst;
  }
}

/// Fragments take their factors before these widen.
bool RegionGraph::storesNarrow(Operation *node) const {
  if (!target.gpu || !target.gpu->fragmentDepth || !isa<CastOp>(node))
    return false;
  Type narrow = elementType(node->getOperand(0));
  return (narrow.isF16() || narrow.isBF16()) &&
         elementType(node->getResult(0)).isF32();
}

void RegionGraph::cutBeforeWidening() {
  for (const TermClass *visited : source) {
    Operation *node = visited->nodes.front();
    if (visited->cut != Cut::AtFirst || !storesNarrow(node))
      continue;
    TermClass &narrow = classes[operandsOf(node).front()->number];
    classes[visited->number].cut = Cut::NotAtFirst;
    if (narrow.cut == Cut::NotAtFirst && !isLeaf(narrow.nodes.front()))
      narrow.cut = Cut::AtFirst;
  }
}

/// A value that depends on where an axis is cut into steps cannot pass between
/// kernels, which choose their own. A chunk's own result can, since the size of
/// stored chunks is one choice for the region.
void RegionGraph::keepStepsInside() {
  struct Dependence {
    DigitSet onChunks, onRunning;
  };
  std::vector<std::optional<Dependence>> known(classes.size());
  auto visit = [&](auto &self, const TermClass &term) -> Dependence {
    if (std::optional<Dependence> found = known[term.number])
      return *found;
    Dependence own;
    Operation *node = term.nodes.front();
    if (std::optional<unsigned> partial = term.partialAxis()) {
      own.onChunks = DigitSet::of(*partial, 0, 1);
      if (isa<ScanOp, PreviousOp>(node))
        own.onRunning = own.onChunks;
    }
    for (const TermClass *operand : operandsOf(node)) {
      Dependence below = self(self, *operand);
      own.onChunks |= below.onChunks & term.digits;
      own.onRunning |= below.onRunning & term.digits;
    }
    known[term.number] = own;
    return own;
  };
  for (TermClass &term : classes) {
    auto [onChunks, onRunning] = visit(visit, term);
    if (!onRunning.empty() ||
        onChunks.axes().size() > (term.partialAxis() ? 1 : 0))
      term.cut = Cut::Never;
  }
}
