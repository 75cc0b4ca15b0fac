// What a kernel needs for its dynamic axes: their sizes among its inputs, and
// masks where its loops cannot stop at them.

#include "Luminal/LoopNest/LoopNest.h"
#include "TermBuilder.h"

using namespace mlir;
using namespace mlir::luminal;

Value TermBuilder::sizeOf(const Axis &axis) {
  Block *body = RegionOp(graph.region).getBody();
  return argument(axis.sizeArgument,
                  body->getArgument(axis.sizeArgument).getType());
}

Value TermBuilder::masked(ReduceOp reduction, ArrayRef<TileDigit> over,
                          Value summand) {
  auto [number, level] = over.back().digit;
  const Axis &axis = graph.axes[number];
  if (!axis.dynamic || llvm::none_of(over, std::mem_fn(&TileDigit::isFlat)))
    return summand;
  Location loc = summand.getLoc();
  Value size = sizeOf(axis);
  SmallVector<AffineExpr> origin(cast<ShapedType>(size.getType()).getRank(),
                                 b.getAffineConstantExpr(0));
  unsigned slot = tiling.slot(number);
  Value position = unique(IndexOp::create(
      b, loc, TermType::get(b.getI32Type(), DigitSet::of(slot, 0, level + 1)),
      subscriptMap(b.getAffineDimExpr(slot), b.getContext())));
  Value test = unique(LessThanOp::create(
      b, loc, position, unique(LoadOp::create(b, loc, size, origin))));
  Value identity = unique(ConstantOp::create(
      b, loc, reductionIdentity(reduction.isSum(), elementType(summand))));
  return unique(CallOp::create(b, loc, Function::Select,
                               ValueRange{test, summand, identity}));
}

/// What is packed at load serves every size.
void TermBuilder::bindSizes() {
  SmallVector<Axis> axes(kernel.op->getAxes().getAxes());
  for (Axis &axis : axes) {
    axis.dynamic &= !atLoad;
    axis.sizeArgument =
        axis.dynamic ? cast<BlockArgument>(sizeOf(axis)).getArgNumber() : 0;
  }
  kernel.op->setAxesAttr(AxesAttr::get(b.getContext(), axes));
}
