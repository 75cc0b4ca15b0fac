// Which reductions take their form together, and which node each form means.

#include "../RuleNames.h"
#include "RegionGraph.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;
using namespace mlir::luminal;

static std::optional<unsigned> wholeAxisOf(const TermClass &term) {
  ReduceOp reduce(term.definition());
  if (!reduce || reduce.getOver().getLoops().size() < kDigits)
    return std::nullopt;
  return reduce.getAxis();
}

static Operation *nodeBy(const TermClass &term, StringRef rule) {
  for (Operation *node : term.nodes)
    if (node != term.definition() && isMadeBy(node, rule))
      return node;
  return nullptr;
}

Operation *TermClass::nodeIn(Form form) const {
  if (form == Form::AsWritten)
    return nullptr;
  for (StringRef rule : {kHoistFactor, kDistribute})
    if (Operation *node = nodeBy(*this, rule))
      return node;
  if (form == Form::Factored)
    return nullptr;
  if (Operation *node =
          nodeBy(*this, form == Form::Running ? kRebaseRunning : kRebaseChunk))
    return node;
  // The others walk the same steps, and do not wait for their end.
  for (Operation *node : nodes)
    if (ReduceOp split{node}; split && split.getOver().getLoops().size() == 1 &&
                              !isMadeBy(node, kRebaseRunning) &&
                              !isMadeBy(node, kRebaseChunk))
      return node;
  return nullptr;
}

/// The reductions over `axis` that the nodes of `term` are made from directly.
static SmallVector<const TermClass *>
relativesOf(const RegionGraph &graph, const TermClass &term, unsigned axis) {
  llvm::SmallSetVector<const TermClass *, 32> reached;
  for (Operation *node : {term.definition(), nodeBy(term, kHoistFactor),
                          nodeBy(term, kDistribute)})
    if (node)
      reached.insert_range(graph.operandsOf(node));
  SmallVector<const TermClass *> found;
  for (size_t i = 0; i < reached.size(); ++i) {
    const TermClass &below = *reached[i];
    Operation *node = below.definition();
    if (wholeAxisOf(below) == axis)
      found.push_back(&below);
    else if (node->hasTrait<Pointwise>() ||
             (ReduceOp(node) && below.digits.depth(axis)))
      reached.insert_range(graph.operandsOf(node));
  }
  return found;
}

void RegionGraph::findFamilies() {
  llvm::IntEqClasses groups(classes.size());
  std::vector<bool> related(classes.size());
  for (const TermClass &term : classes) {
    std::optional<unsigned> axis = wholeAxisOf(term);
    if (!axis)
      continue;
    for (const TermClass *relative : relativesOf(*this, term, *axis)) {
      groups.join(term.number, relative->number);
      related[term.number] = related[relative->number] = true;
    }
  }
  DenseMap<unsigned, unsigned> positions;
  for (TermClass &term : classes) {
    if (!related[term.number])
      continue;
    auto [entry, isNew] =
        positions.try_emplace(groups.findLeader(term.number), families.size());
    if (isNew)
      families.push_back({ReduceOp(term.definition()).getAxis()});
    term.family = entry->second;
    families[entry->second].members.push_back(&term);
  }
  for (Family &family : families) {
    auto offer = [&](Form form, ArrayRef<StringRef> makers) {
      if (makers.empty() || llvm::any_of(family.members, [&](auto *member) {
            return llvm::any_of(
                makers, [&](StringRef rule) { return nodeBy(*member, rule); });
          }))
        family.forms.push_back(static_cast<int64_t>(form));
    };
    offer(Form::AsWritten, {});
    offer(Form::Factored, {kHoistFactor, kDistribute});
    offer(Form::Running, {kRebaseRunning});
    offer(Form::Chunks, {kRebaseChunk});
  }
}
