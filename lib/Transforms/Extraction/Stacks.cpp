// A kernel has one result, but the partial results of a family's chunks come
// from the same values. So they may be stacked in one tensor: the largest in
// its first plane, and the others behind it.

#include "../RuleNames.h"
#include "TermBuilder.h"

using namespace mlir;
using namespace mlir::luminal;

SmallVector<const TermClass *>
RegionGraph::chunkResults(const Family &family) const {
  llvm::SmallSetVector<const TermClass *, 16> reached;
  SmallVector<const TermClass *> found;
  for (const TermClass *member : family.members)
    if (Operation *node = member->nodeIn(Form::Chunks))
      reached.insert_range(operandsOf(node));
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *node = reached[i]->nodes.front();
    if (ReduceOp(node) && reached[i]->partialAxis() == family.axis &&
        reached[i]->cut == Cut::NotAtFirst)
      found.push_back(reached[i]);
    else if (reached[i]->partialAxis() || isMadeBy(node, kRebaseChunk))
      reached.insert_range(operandsOf(node));
  }
  return found;
}

/// Computing a chunk twice costs most beside fragments, whose kernels are bound
/// by their loads.
void RegionGraph::findStacks() {
  if (!target.gpu || !target.gpu->fragmentDepth ||
      !rules.has(permit::kStack.name) || !rules.has(permit::kUnroll.name))
    return;
  for (const Family &family : families) {
    SmallVector<const TermClass *> parts = chunkResults(family);
    if (parts.size() < 2 ||
        !llvm::is_contained(family.forms, static_cast<int64_t>(Form::Chunks)))
      continue;
    llvm::stable_sort(parts, [](const TermClass *a, const TermClass *b) {
      return a->digits.axes().size() > b->digits.axes().size();
    });
    if (llvm::any_of(parts, [&](const TermClass *part) {
          return !part->stack.empty() || !isa<FloatType>(part->element) ||
                 part->element.isF64() ||
                 !parts.front()->digits.contains(part->digits);
        }))
      continue;
    for (const TermClass *part : parts)
      classes[part->number].stack.assign(parts.begin(), parts.end());
  }
}

/// An axis that only the first of a stack has, along which the others can share
/// a plane.
static std::optional<unsigned> spareAxis(const RegionGraph &graph,
                                         ArrayRef<const TermClass *> stack) {
  DigitSet spare = stack.front()->digits;
  for (const TermClass *part : stack.drop_front())
    spare = spare - part->digits;
  for (unsigned axis : spare.axes())
    if (graph.axes[axis].extent + 1 >= std::ssize(stack))
      return axis;
  return std::nullopt;
}

bool KernelPlan::isStacked(const TermClass &term) {
  return !atLoad && !term.stack.empty() &&
         answers.askWhether(Topic::Stack, term.stack.front()->number, false);
}

/// `first` is the layout that the first of the stack would have alone.
Layout KernelPlan::inStack(const TermClass &term, const Layout &first) const {
  Builder b(term.element.getContext());
  std::optional<unsigned> spare = spareAxis(graph, term.stack);
  int64_t position = llvm::find(term.stack, &term) - term.stack.begin();
  SmallVector<int64_t> shape{spare ? 2 : std::ssize(term.stack)};
  llvm::append_range(shape, first.type.getShape());
  Layout layout{RankedTensorType::get(shape, b.getF32Type()),
                {b.getAffineConstantExpr(std::min(position, shape[0] - 1))}};
  for (AffineExpr subscript : first.subscripts) {
    unsigned axis = DigitSet::of(subscript).axes().front();
    layout.subscripts.push_back(
        term.digits.depth(axis)
            ? subscript
            : b.getAffineConstantExpr(axis == spare ? position - 1 : 0));
  }
  return layout;
}

/// The kernel gets one more axis, for the planes.
StoreOp TermBuilder::storeStack(const Layout &output, const Tile &tile) {
  MLIRContext *context = b.getContext();
  Location loc = kernel.op->getLoc();
  int64_t planes = output.type.getDimSize(0);
  auto axes = llvm::to_vector(kernel.op->getAxes().getAxes());
  auto plane = static_cast<unsigned>(axes.size());
  axes.push_back({planes, {1, planes}});
  kernel.op->setAxesAttr(AxesAttr::get(context, axes));
  kernel.rules.insert({permit::kStack.name, permit::kUnroll.name});

  std::optional<unsigned> spare = spareAxis(graph, plan.top().term->stack);
  Value value;
  for (int64_t position = std::ssize(plan.stack); position-- > 0;) {
    Value part =
        converted(use(*plan.stack[position], nullptr, extended({}, tile)),
                  b.getF32Type());
    if (!value)
      value = part;
    else if (spare && position)
      value = below(tiling.slot(*spare), position, part, value);
    else
      value = below(plane, position + 1, part, value);
  }

  auto subscripts =
      llvm::to_vector(tiling.renumber(context, output.subscripts).getResults());
  subscripts.front() = b.getAffineDimExpr(plane);
  Tile loops(tiling.tileAttr(context, tile).getLoops());
  loops.insert(llvm::find_if(loops, [](TileDigit d) { return d.isFlat(); }),
               {{plane, kDigits - 1}, Mapping::Unrolled});
  return StoreOp::create(b, loc, output.type, value,
                         subscriptMap(subscripts, context),
                         TileAttr::get(context, loops));
}
