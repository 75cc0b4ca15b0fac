#include "Luminal/Transforms/Rule.h"

#include "../Subscripts.h"

using namespace mlir;
using namespace mlir::luminal;

static SmallVector<Operation *> termsOf(RegionOp region) {
  SmallVector<Operation *> terms;
  for (Operation &op : region.getBody()->without_terminator())
    if (!isa<StoreOp>(op))
      terms.push_back(&op);
  return terms;
}

TermGraph::TermGraph(RegionOp region, ArrayRef<Type> factorTypes)
    : EGraph(termsOf(region)), region(region), axes(region.getAxes().getAxes()),
      factorTypes(factorTypes) {}

std::optional<unsigned> TermGraph::twin(unsigned axis) {
  if (!twins.contains(axis)) {
    if (axes.size() == kMaxAxes)
      return std::nullopt;
    twins[axis] = axes.size();
    axes.push_back(Axis(axes[axis]));
  }
  return twins[axis];
}

std::optional<unsigned> TermGraph::axisFor(Value owner, int64_t extent) {
  std::pair key(find(owner), extent);
  if (!addedAxes.contains(key)) {
    if (axes.size() == kMaxAxes)
      return std::nullopt;
    addedAxes[key] = axes.size();
    axes.push_back({extent});
  }
  return addedAxes[key];
}

Operation *TermGraph::definition(Value eclass) {
  for (Operation *node : nodes(eclass))
    if (!isa<ReindexOp, ContiguousOp>(node))
      return node;
  return nullptr;
}

std::optional<double> TermGraph::constantBytes(Value eclass) {
  eclass = find(eclass);
  if (auto [known, isNew] = constants.try_emplace(eclass); !isNew)
    return known->second;
  Operation *node = nodes(eclass).front();
  if (isa<ReindexOp>(node))
    node = definition(eclass);
  if (!node)
    return std::nullopt;

  double bytes = 0;
  ValueRange operands = node->getOperands();
  if (auto load = dyn_cast<LoadOp>(node)) {
    auto source = cast<BlockArgument>(load.getSource());
    if (!llvm::is_contained(region.getConstants(), source.getArgNumber()))
      return std::nullopt;
    bytes = static_cast<double>(load.getSource().getType().getNumElements() *
                                elementBytes(elementType(source)));
    operands = load.getSymbols();
  } else if (!isa<ConstantOp, IndexOp>(node) && !node->hasTrait<Pointwise>()) {
    return std::nullopt;
  }
  // A choice among tensors may hold them all, as a concatenation does.
  auto call = dyn_cast<CallOp>(node);
  bool chooses = call && call.getCallee() == Function::Select;
  for (Value operand : operands) {
    std::optional<double> below = constantBytes(operand);
    if (!below)
      return std::nullopt;
    bytes = chooses ? bytes + *below : std::max(bytes, *below);
  }
  return constants[eclass] = bytes;
}
