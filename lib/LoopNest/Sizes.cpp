#include "Sizes.h"

using namespace mlir;
using namespace mlir::luminal;

Index LoopNest::variableOf(const RunTimeScalar &scalar) {
  auto position =
      static_cast<unsigned>(llvm::find(scalars, scalar) - scalars.begin());
  if (position == scalars.size())
    scalars.push_back(scalar);
  return Index::variable(kFirstScalar + position, scalar.most + 1);
}

const RunTimeScalar *LoopNest::scalarAt(int64_t number) const {
  int64_t position = number - kFirstScalar;
  return position >= 0 && position < std::ssize(scalars) ? &scalars[position]
                                                         : nullptr;
}

void luminal::stopAtSizes(LoopNest &nest) {
  for (Loop &loop : llvm::drop_begin(nest.loops)) {
    const Axis &axis = nest.axes[loop.digit.digit.axis];
    if (!axis.dynamic || loop.isFlat())
      continue;
    // The first point is always computed, since a gather may be clamped to it.
    Index left = nest.variableOf(
        {axis.sizeArgument, loop.reduces ? 0 : 1, axis.extent, true});
    for (const Loop *outer = loop.earlier; outer; outer = outer->earlier)
      left =
          left + Index::variable(outer->number, outer->steps) * -outer->stride;
    loop.live = {{0}, {(left + (loop.stride - 1)).floorDiv(loop.stride)}};
  }
  for (const Statement &statement : nest.statements)
    if (auto stretch = dyn_cast<StretchOp>(statement.op);
        stretch &&
        nest.axes[stretch.getOver().getLoops().front().digit.axis].dynamic)
      nest.fail(stretch, "cannot count the points of a dynamic axis");
}

/// If `term` calls `callee` with a constant, that and the other operand.
static std::pair<int64_t, Value> limitedBy(Value term, Function callee) {
  auto call = term ? term.getDefiningOp<CallOp>() : nullptr;
  for (unsigned side = 0; call && call.getCallee() == callee && side < 2;
       ++side)
    if (auto limit = call.getOperand(side).getDefiningOp<ConstantOp>())
      return {cast<IntegerAttr>(limit.getValue()).getInt(),
              call.getOperand(1 - side)};
  return {};
}

std::optional<RunTimeScalar> luminal::clampedScalar(Value term) {
  if (!elementType(term).isSignlessInteger(32))
    return std::nullopt;
  auto [least, above] = limitedBy(term, Function::Max);
  auto [most, loaded] = limitedBy(above ? above : term, Function::Min);
  if (!above)
    std::tie(least, loaded) = limitedBy(loaded, Function::Max);
  BlockArgument input = loaded ? loadedSize(loaded) : nullptr;
  if (!input || least != 0 || most < 0)
    return std::nullopt;
  return RunTimeScalar{input.getArgNumber(), 0, most};
}
