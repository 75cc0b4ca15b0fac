#include "Structures.h"

#include "../RuleNames.h"
#include "../Subscripts.h"

using namespace mlir;
using namespace mlir::luminal;

using Classes = llvm::SmallSetVector<const TermClass *, 16>;

static std::string cutKey(const TermClass &term) {
  return choiceKey(Topic::Global, term.number);
}

/// What a family's reductions pass on to each other, and what they make of it
/// point by point. `span` holds the digits that all their operands vary along.
static Classes between(const RegionGraph &graph, const Family &family,
                       DigitSet span) {
  Classes found;
  for (const TermClass *term : graph.source) {
    Operation *node = term->nodes.front();
    if (llvm::is_contained(family.members, term)
            ? span.contains(term->digits)
            : (node->hasTrait<Pointwise>() ||
               (ReduceOp(node) && term->digits.depth(family.axis))) &&
                  (span.contains(term->digits) ||
                   term->digits.contains(span)) &&
                  llvm::any_of(graph.operandsOf(node), [&](auto *operand) {
                    return found.contains(operand);
                  }))
      found.insert(term);
  }
  return found;
}

/// The values as large as `span` that the family's reductions start from.
static Classes upstream(const RegionGraph &graph, const Family &family,
                        DigitSet span) {
  Classes found(family.members.begin(), family.members.end());
  for (size_t i = 0; i < found.size(); ++i)
    for (const TermClass *operand : graph.operandsOf(found[i]->nodes.front()))
      if (operand->digits.contains(span) ||
          (isa<ReindexOp>(found[i]->nodes.front()) &&
           2 * countPoints(operand->digits, graph.axes) >
               countPoints(span, graph.axes)))
        found.insert(operand);
  found.set_subtract(family.members);
  return found;
}

/// Each form, with its own cuts removed, and then also those before it.
static Structure formsOf(const RegionGraph &graph, const Family &family) {
  std::optional<DigitSet> common;
  for (const TermClass *member : family.members)
    if (llvm::is_contained(graph.source, member)) {
      DigitSet digits = digitsOf(member->definition()->getOperand(0));
      common = digits & common.value_or(digits);
    }
  if (!common)
    return {};
  Classes inner = between(graph, family, *common),
          outer = upstream(graph, family, *common);
  SmallVector<const TermClass *> chunks = graph.chunkResults(family);
  std::optional<std::string> stackKey;
  if (!chunks.empty() && !chunks.front()->stack.empty())
    stackKey = choiceKey(Topic::Stack, chunks.front()->stack.front()->number);
  outer.set_subtract(inner);

  Structure structure;
  auto add = [&](int64_t form, bool fusesInner, bool fusesOuter,
                 bool keepsTotals = false, int64_t stackedChunk = 0) {
    Tuner::Setting setting{
        {choiceKey(Topic::Form, &family - graph.families.data()), form}};
    for (auto [terms, fused] :
         {std::pair(&inner, fusesInner), std::pair(&outer, fusesOuter)})
      for (const TermClass *term : *terms)
        if (term->cut == Cut::AtFirst)
          setting.emplace_back(
              cutKey(*term),
              !fused || (keepsTotals && !term->digits.contains(*common)));
    for (const TermClass *term : chunks)
      setting.emplace_back(cutKey(*term), Form(form) == Form::Chunks);
    if (stackKey)
      setting.emplace_back(*stackKey, stackedChunk > 0);
    if (stackedChunk)
      setting.emplace_back(choiceKey(Topic::Chunk, family.axis), stackedChunk);
    if (!llvm::is_contained(structure.alternatives, setting))
      structure.alternatives.push_back(setting);
  };
  add(family.forms.front(), false, false);
  for (int64_t form : family.forms) {
    add(form, true, false);
    add(form, true, true);
  }
  // A chunk is one tile of a workgroup, or as much as it can keep between
  // passes.
  for (int64_t chunk : {128, 256, 1024})
    if (stackKey && chunk < graph.axes[family.axis].extent)
      add(static_cast<int64_t>(Form::Chunks), true, true, false, chunk);
  // Totals that are used along another axis are cheaper to keep than what they
  // were made from.
  if (llvm::all_of(family.members,
                   [&](const TermClass *member) {
                     return common->contains(member->digits);
                   }) &&
      !outer.empty())
    add(family.forms.front(), true, true, true);
  return structure;
}

/// Siblings read their merged sum if that is stored.
static void addMergers(const RegionGraph &graph,
                       std::vector<Structure> &structures) {
  llvm::MapVector<const TermClass *, Classes> siblings;
  for (const TermClass *term : graph.source)
    for (Operation *node : llvm::drop_begin(term->nodes))
      if (isMadeBy(node, kMergeSiblings))
        siblings[graph.operandsOf(node).front()].insert(term);
  for (const auto &[merged, parts] : siblings) {
    Structure &structure = structures.emplace_back();
    for (bool merges : {false, true}) {
      Tuner::Setting setting{{cutKey(*merged), merges}};
      for (const TermClass *part : parts)
        if (part->cut == Cut::AtFirst)
          setting.emplace_back(cutKey(*part), !merges);
      structure.alternatives.push_back(setting);
    }
  }
}

std::vector<Structure> luminal::findRewrites(const RegionGraph &graph) {
  std::vector<Structure> structures;
  for (const TermClass *term : llvm::reverse(graph.source)) {
    std::string key = choiceKey(Topic::Shortcut, term->number);
    if (term->shortcut)
      structures.push_back({{{{key, false}}, {{key, true}}}});
  }
  for (const Family &family : graph.families)
    if (Structure forms = formsOf(graph, family); forms.alternatives.size() > 1)
      structures.push_back(std::move(forms));
  addMergers(graph, structures);
  return structures;
}

std::vector<Structure> luminal::findStructures(const RegionGraph &graph) {
  std::vector<Structure> structures = findRewrites(graph);
  for (const TermClass *term : graph.source)
    if (term->cut == Cut::AtFirst)
      structures.push_back(
          {{{{cutKey(*term), true}}, {{cutKey(*term), false}}}});
  return structures;
}
