// The sums of products in a kernel that fragments could hold, and their axes.

#include "KernelPlan.h"

#include "Luminal/Dialect/Elements.h"

using namespace mlir;
using namespace mlir::luminal;
using Step = KernelPlan::Step;

/// The factors of `product` as the matrix unit would take them, or nulls.
static std::array<const Step *, 2> factorsOf(const Step &product,
                                             const Gpu &gpu) {
  std::array<const Step *, 2> wide{product.operands[0], product.operands[1]},
      narrow = wide;
  for (const Step *&factor : narrow)
    if (isa_and_nonnull<CastOp>(factor->node) && factor->term->element.isF32())
      factor = factor->operands.front();
  auto areAll = [](ArrayRef<const Step *> factors, Type type) {
    return llvm::all_of(factors, [&](const Step *factor) {
      return factor->term->element == type &&
             factor->term->offer(Memory::Cache);
    });
  };
  Builder b(product.node);
  if (areAll(narrow, b.getF16Type()) ||
      (gpu.bf16Fragments && areAll(narrow, b.getBF16Type())))
    return narrow;
  if (gpu.tf32Fragments && areAll(wide, b.getF32Type()))
    return wide;
  return {};
}

void KernelPlan::findProducts() {
  const std::optional<Gpu> &gpu = graph.target.gpu;
  auto isSum = [](const Step *step) {
    return isa_and_nonnull<SumReduceOp>(step->node) &&
           step->operands.size() == 1;
  };
  for (Step *step : order) {
    if (!gpu || !gpu->fragmentDepth || !isSum(step) ||
        !isa_and_nonnull<MulOp>(step->operands[0]->node))
      continue;
    std::array<const Step *, 2> factors = factorsOf(*step->operands[0], *gpu);
    if (!factors[0])
      continue;
    DigitSet first = factors[0]->term->digits, last = factors[1]->term->digits,
             kept = first | last;
    std::optional<unsigned> depth;
    for (const Step *link = step; link && isSum(link);
         link = link->users.size() == 1 ? link->users[0] : nullptr) {
      Digit inner = ReduceOp(link->node).getOver().getLoops().back().digit;
      kept = kept - DigitSet::of(inner.axis);
      if (inner.level + 1 == kDigits && (first & last).contains(inner) &&
          !graph.axes[inner.axis].dynamic &&
          (!depth || graph.axes[inner.axis].extent > graph.axes[*depth].extent))
        depth = inner.axis;
    }
    std::array sides{(first - last) & kept, (last - first) & kept};
    if (!depth || sides[0].empty() || sides[1].empty())
      continue;
    step->factors = factors;
    step->depth = *depth;
    products.push_back({sides,
                        {factors[0]->hasLoops, factors[1]->hasLoops},
                        *depth,
                        elementBytes(factors[0]->term->element)});
  }
}

std::optional<Roles> luminal::findRoles(const RegionGraph &graph,
                                        const Tiling::Needs &needs) {
  auto isFree = [&](unsigned axis) {
    return !needs.serial.depth(axis) && !needs.joined.depth(axis) &&
           needs.chunks.lookup(axis) % kFragmentSide == 0 &&
           needs.pointsOf(graph, axis) > 1;
  };
  auto bestOf = [&](DigitSet digits, auto rank) -> std::optional<unsigned> {
    SmallVector<unsigned, 8> axes = digits.axes();
    llvm::erase_if(axes, std::not_fn(isFree));
    if (axes.empty())
      return std::nullopt;
    return *llvm::max_element(
        axes, [&](unsigned a, unsigned b) { return rank(a) < rank(b); });
  };
  DigitSet sides, innermost;
  for (const Product &product : needs.products) {
    sides |= product.sides[0] | product.sides[1];
    for (DigitSet side : product.sides)
      if (!needs.written.empty() && side.depth(needs.written.back()))
        innermost |= side;
  }
  std::optional<unsigned> common = bestOf(sides, [&](unsigned axis) {
    return std::tuple(
        llvm::count_if(needs.products,
                       [&](const Product &p) { return p.sideOf(axis); }),
        llvm::is_contained(needs.written, axis), !innermost.depth(axis),
        needs.pointsOf(graph, axis));
  });
  if (!common)
    return std::nullopt;

  Roles roles{*common};
  for (const Product &product : needs.products) {
    std::optional<size_t> side = product.sideOf(*common);
    if (!side || !isFree(product.depth) || product.depth == *common)
      continue;
    std::optional<unsigned> other =
        bestOf(product.sides[1 - *side], [&](unsigned axis) {
          int64_t points = needs.pointsOf(graph, axis);
          return std::pair(needs.grains.depth(axis) && points >= kFragmentSide,
                           points);
        });
    if (other && !llvm::is_contained(roles.others, *other))
      roles.others.push_back(*other);
    if (other && !llvm::is_contained(roles.depths, product.depth))
      roles.depths.push_back(product.depth);
  }
  if (roles.others.size() == 1) {
    roles.pairs.push_back(roles.others.front());
    for (const Product &product : needs.products)
      if (std::optional<size_t> side = product.sideOf(roles.others.front()))
        for (unsigned axis : product.sides[*side].axes())
          if (isFree(axis) && axis != *common &&
              !llvm::is_contained(roles.pairs, axis))
            roles.pairs.push_back(axis);
  }
  return roles.others.empty() ? std::nullopt : std::optional(roles);
}
