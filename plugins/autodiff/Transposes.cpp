#include "Transposes.h"

#include "Preimage.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

static SmallVector<Condition> conditionsOf(ViewOp view) {
  SmallVector<Condition> conditions;
  if (IntegerSetAttr valid = view.getValidAttr())
    for (auto [expr, isEquality] : llvm::zip(valid.getValue().getConstraints(),
                                             valid.getValue().getEqFlags()))
      conditions.push_back(
          {Index::from(expr, view.getType().getShape()), isEquality});
  return conditions;
}

static SmallVector<int64_t> dimsFrom(size_t first, size_t end) {
  return llvm::to_vector(
      llvm::seq(static_cast<int64_t>(first), static_cast<int64_t>(end)));
}

/// The whole tensor that `factor` is a view of, at `at` of that view. Null
/// unless this stays inside it.
static Tensor readInside(const Tensor &factor, const Preimage &at) {
  auto view = factor.get().getDefiningOp<ViewOp>();
  if (!view || !view.isTotal())
    return {};
  Tensor source = factor.with(view.getInput());
  SmallVector<Index> subscripts;
  for (auto [index, extent] : llvm::zip(subscriptsOf(view), source.shape())) {
    subscripts.push_back(substituted(index, at.subscripts));
    if (!subscripts.back().range().within(extent))
      return {};
  }
  return source.view(at.extents, subscripts);
}

/// Reads each factor of a product of views by itself. The gradient of a
/// convolution is then a convolution, and no sum over stored windows.
static Tensor readFactors(const Tensor &gradient, const Preimage &at) {
  auto product = gradient.get().getDefiningOp<MulOp>();
  if (!product || !llvm::all_of(product->getOperands(), [](Value factor) {
        return holdsFloats(factor) && factor.getDefiningOp<ViewOp>();
      }))
    return {};
  for (unsigned i : {1, 0})
    if (Tensor inside = readInside(gradient.with(product->getOperand(i)), at))
      return gradient.with(product->getOperand(1 - i))
                 .view(at.extents, at.subscripts, at.conditions) *
             inside;
  return {};
}

Tensor autodiff::transpose(ViewOp view, const Tensor &gradient) {
  SmallVector<Index> map = subscriptsOf(view);
  SmallVector<Condition> valid = conditionsOf(view);
  ArrayRef<int64_t> range = view.getInput().getType().getShape();

  // The dimensions along which the view only repeats are summed as they are.
  SmallVector<int64_t> repeated, domain;
  SmallVector<Index> renamed;
  for (auto [dim, extent] : llvm::enumerate(gradient.shape())) {
    auto uses = [&](const Index &index) { return index.uses(dim); };
    bool isUsed = llvm::any_of(map, uses) ||
                  llvm::any_of(valid, [&](auto &c) { return uses(c.index); });
    renamed.push_back(isUsed ? Index::variable(domain.size(), extent) : 0);
    if (isUsed)
      domain.push_back(extent);
    else
      repeated.push_back(static_cast<int64_t>(dim));
  }
  for (Index &index : map)
    index = substituted(index, renamed);

  Preimage at = findPreimage(map, domain, range);
  bool overlaps = at.extents.size() > range.size();
  // If there are just as many positions as points, each point has one.
  if (view.isTotal() &&
      llvm::product_of(at.extents) == llvm::product_of(domain))
    at.conditions.clear();
  for (const auto &[index, isEquality] : valid)
    at.conditions.push_back(
        {substituted(substituted(index, renamed), at.subscripts), isEquality});

  if (overlaps) {
    Preimage whole = at;
    whole.subscripts.clear();
    for (const Index &index : renamed)
      whole.subscripts.push_back(substituted(index, at.subscripts));
    for (int64_t dim : repeated) {
      int64_t extent = gradient.shape()[dim];
      whole.subscripts[dim] = Index::variable(whole.extents.size(), extent);
      if (extent > 1)
        whole.extents.push_back(extent);
    }
    if (Tensor product = readFactors(gradient, whole))
      return product.sum(dimsFrom(range.size(), whole.extents.size()));
  }
  return gradient.sum(repeated)
      .view(at.extents, at.subscripts, at.conditions)
      .sum(dimsFrom(range.size(), at.extents.size()));
}

/// As `i64`, with an unsigned index beyond that type's range kept positive.
static Tensor widened(Tensor index) {
  if (index.type().getElementType().isUnsignedInteger(64))
    index = index.call(Function::Min, index.filled(0x1p62));
  return index.cast(IntegerType::get(index.type().getContext(), 64));
}

/// The dimension whose position `index` is, if it has this extent.
static std::optional<unsigned> walkedDim(Value index, int64_t extent) {
  auto iota = index.getDefiningOp<IotaOp>();
  auto dim =
      iota ? dyn_cast<AffineDimExpr>(iota.getMap().getResult(0)) : nullptr;
  if (!dim || iota.getType().getDimSize(dim.getPosition()) != extent ||
      !llvm::isIntN(elementType(index).getIntOrFloatBitWidth(), extent))
    return std::nullopt;
  return dim.getPosition();
}

/// A masked sum. Unlike a scatter, it compares no positions along the
/// dimensions that the gather only walks, such as the columns of an embedding.
Tensor autodiff::transpose(GatherOp gather, const Tensor &gradient) {
  SmallVector<int64_t> extents(gather.getInput().getType().getShape());
  size_t rank = extents.size();
  SmallVector<std::optional<Index>> walked(gradient.shape().size());
  SmallVector<unsigned> compared;
  for (auto [dim, index] : llvm::enumerate(gather.getIndices())) {
    std::optional<unsigned> along = walkedDim(index, extents[dim]);
    if (along && !walked[*along])
      walked[*along] = Index::variable(dim, extents[dim]);
    else if (extents[dim] > 1)
      compared.push_back(dim);
  }
  SmallVector<Index> subscripts;
  for (auto [known, extent] : llvm::zip(walked, gradient.shape())) {
    subscripts.push_back(
        known.value_or(Index::variable(extents.size(), extent)));
    if (!known && extent > 1)
      extents.push_back(extent);
  }
  Tensor terms = gradient.view(extents, subscripts);
  for (unsigned dim : compared) {
    Tensor index = widened(gradient.with(gather.getIndices()[dim]));
    index = index.call(Function::Max, index.filled(0))
                .call(Function::Min,
                      index.filled(static_cast<double>(extents[dim] - 1)));
    terms = index.view(extents, subscripts).equals(terms.position(dim)) * terms;
  }
  return terms.sum(dimsFrom(rank, extents.size()));
}

Tensor autodiff::transpose(ScatterOp scatter, const Tensor &gradient) {
  Tensor read = gradient.make<GatherOp>(scatter.getInput().getType(),
                                        gradient.get(), scatter.getIndices());
  for (auto [value, extent] :
       llvm::zip(scatter.getIndices(), gradient.shape())) {
    Tensor index = widened(gradient.with(value));
    read = ((index.filled(-1) < index) &
            (index < index.filled(static_cast<double>(extent)))) *
           read;
  }
  return read;
}
