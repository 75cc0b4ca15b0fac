// Writes e-graphs in Graphviz's language.

#include "Luminal/EGraph/EGraph.h"
#include "Luminal/Runtime/OS.h"
#include "Luminal/Transforms/Notation.h"
#include "Luminal/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::luminal {
#define GEN_PASS_DEF_DRAWEGRAPHPASS
#include "Luminal/Transforms/Passes.h.inc"
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;

/// A string that Graphviz shows as it is. It reads backslashes and HTML's
/// entities in labels.
static std::string quoted(StringRef text) {
  std::string result = "\"";
  for (char c : text) {
    if (c == '\n')
      result += "\\n";
    else if (c == '&')
      result += "&amp;";
    else if (c == '"' || c == '\\')
      result += {'\\', c};
    else
      result += llvm::isPrint(c) ? c : '?';
  }
  return result + '"';
}

static SmallVector<Operation *> shownNodes(EClassOp eclass, bool hideStores) {
  SmallVector<Operation *> nodes;
  for (Value node : eclass.getNodes())
    if (!hideStores || nodes.empty() || !node.getDefiningOp<ContiguousOp>())
      nodes.push_back(node.getDefiningOp());
  return nodes;
}

namespace {

class Drawing {
public:
  Drawing(raw_ostream &out, bool hideStores)
      : out(out), hideStores(hideStores) {}

  void draw(RegionOp region) {
    EGraphOp graph = region.getEGraph();
    for (EClassOp eclass : graph.getOps<EClassOp>())
      numbers.try_emplace(eclass, numbers.size());
    out << "  subgraph cluster_region" << regions++
        << " {\n    label=" << quoted("@" + region.getSymName().str()) << "\n";
    for (EClassOp eclass : graph.getOps<EClassOp>())
      drawClass(eclass,
                llvm::is_contained(graph.getBody()->back().getOperands(),
                                   eclass.getResult()));
    for (EClassOp eclass : graph.getOps<EClassOp>())
      for (auto [i, node] : llvm::enumerate(shownNodes(eclass, hideStores)))
        drawEdges(node, numbers.at(eclass), i);
    out << "  }\n";
  }

private:
  /// Operands are `_`, or numbered where their order matters.
  static bool numbersOperands(Operation *node) {
    return !node->hasTrait<OpTrait::IsCommutative>() &&
           node->getNumOperands() > 1;
  }

  void drawClass(EClassOp eclass, bool isResult) {
    std::string type;
    llvm::raw_string_ostream(type) << eclass.getType();
    StringRef label = type;
    if (label.consume_front("!luminal.term<"))
      label = label.drop_back();
    unsigned number = numbers.at(eclass);
    out << llvm::formatv("    subgraph cluster_{0} {{\n      label={1} "
                         "style=\"rounded,{2}\"\n",
                         number, quoted(label), isResult ? "bold" : "dashed");
    for (auto [i, node] : llvm::enumerate(shownNodes(eclass, hideStores)))
      drawNode(node, number, i);
    out << "    }\n";
  }

  void drawNode(Operation *node, unsigned eclass, size_t position) {
    constexpr size_t kColours = 12;
    SmallVector<Phrase> operands;
    for (auto [i, operand] : llvm::enumerate(node->getOperands()))
      operands.push_back(
          numbers.contains(operand)
              ? Phrase{numbersOperands(node) ? "#" + std::to_string(i) : "_"}
              : Notation::spellArgument(operand));
    std::string label = Notation().spell(node, operands).text, fill = "white";
    if (auto rule = node->getAttrOfType<StringAttr>(kRuleAttr)) {
      label += "\n" + rule.str();
      size_t colour = colours.try_emplace(rule, colours.size()).first->second;
      fill = "/set312/" + std::to_string(colour % kColours + 1);
    }
    out << llvm::formatv("      n{0}_{1} [label={2} fillcolor={3}]\n", eclass,
                         position, quoted(label), quoted(fill));
  }

  void drawEdges(Operation *node, unsigned eclass, size_t position) {
    for (auto [i, operand] : llvm::enumerate(node->getOperands())) {
      auto target = numbers.find(operand);
      if (target == numbers.end())
        continue;
      out << llvm::formatv("    n{0}_{1} -> n{2}_0 [", eclass, position,
                           target->second);
      // Graphviz cannot end an edge at the cluster that it starts in.
      if (target->second == eclass)
        out << "style=dotted";
      else
        out << "lhead=cluster_" << target->second;
      if (numbersOperands(node))
        out << " taillabel=" << i;
      out << "]\n";
    }
  }

  raw_ostream &out;
  bool hideStores;
  unsigned regions = 0;
  DenseMap<Value, unsigned> numbers;
  DenseMap<StringAttr, size_t> colours;
};

struct DrawEGraphPass
    : mlir::luminal::impl::DrawEGraphPassBase<DrawEGraphPass> {
  using Base::Base;

  FailureOr<SmallVector<RegionOp>> chooseRegions() {
    SmallVector<RegionOp> chosen;
    for (RegionOp region : getOperation().getOps<RegionOp>()) {
      if (!region.getEGraph() ||
          (!regionName.empty() && region.getSymName() != regionName))
        continue;
      int64_t nodes = 0;
      for (EClassOp eclass : region.getEGraph().getOps<EClassOp>())
        nodes += std::ssize(shownNodes(eclass, hideStores));
      if (nodes > maxNodes)
        return emitError(region.getLoc())
               << "the e-graph of @" << region.getSymName() << " has " << nodes
               << " nodes to draw, and max-nodes is " << maxNodes.getValue()
               << ": " << (hideStores ? "" : "give hide-stores, ")
               << "disable some rules or raise max-nodes";
      chosen.push_back(region);
    }
    if (chosen.empty())
      return emitError(getOperation().getLoc())
             << "there is no saturated region"
             << (regionName.empty() ? "" : " @" + regionName)
             << " to draw: run luminal-partition and luminal-saturate first";
    return chosen;
  }

  void runOnOperation() override {
    markAllAnalysesPreserved();
    FailureOr<SmallVector<RegionOp>> regions = chooseRegions();
    if (failed(regions))
      return signalPassFailure();
    std::string text;
    llvm::raw_string_ostream out(text);
    out << "digraph egraph {\n  compound=true fontname=Helvetica\n"
           "  node [shape=box style=filled fontname=Helvetica]\n";
    Drawing drawing(out, hideStores);
    for (RegionOp region : *regions)
      drawing.draw(region);
    out << "}\n";

    if (file.empty()) {
      llvm::errs() << text;
    } else if (auto status =
                   ::luminal::runtime::os::writeFileAtomically(file, text);
               !status) {
      emitError(getOperation().getLoc(), status.error().message);
      signalPassFailure();
    }
  }
};

} // namespace
