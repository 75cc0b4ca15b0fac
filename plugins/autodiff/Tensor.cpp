#include "Tensor.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

Tensor Tensor::filled(double number) const {
  Type element = type().getElementType();
  Attribute each;
  if (isa<FloatType>(element))
    each = builder->getFloatAttr(element, number);
  else
    each = builder->getIntegerAttr(element, static_cast<int64_t>(number));
  return with(
      ConstantOp::create(*builder, DenseElementsAttr::get(type(), each)));
}

Tensor Tensor::position(unsigned dim) const {
  return make<IotaOp>(
      type().clone(builder->getI64Type()),
      AffineMap::get(shape().size(), 0, builder->getAffineDimExpr(dim)));
}

Tensor Tensor::view(ArrayRef<int64_t> extents, ArrayRef<Index> subscripts,
                    ArrayRef<Condition> conditions) const {
  MLIRContext *context = builder->getContext();
  SmallVector<AffineExpr> results, tests;
  SmallVector<bool> equalities;
  for (const Index &subscript : subscripts)
    results.push_back(subscript.toAffine(context));
  for (const auto &[index, isEquality] : conditions) {
    Interval range = index.range();
    if (range.low >= 0 && (!isEquality || range.high == 0))
      continue;
    tests.push_back(index.toAffine(context));
    equalities.push_back(isEquality);
  }
  IntegerSetAttr valid;
  if (!tests.empty())
    valid = IntegerSetAttr::get(
        IntegerSet::get(extents.size(), 0, tests, equalities));
  return make<ViewOp>(type().clone(extents), value,
                      AffineMap::get(extents.size(), 0, results, context),
                      valid, TypedAttr());
}

Tensor Tensor::spread(ArrayRef<int64_t> extents, ArrayRef<int64_t> dims) const {
  SmallVector<Index> kept;
  for (auto [dim, index] : llvm::enumerate(positions(extents)))
    if (!llvm::is_contained(dims, static_cast<int64_t>(dim)))
      kept.push_back(index);
  return view(extents, kept);
}

std::optional<double> autodiff::splatOf(Value tensor) {
  APFloat number(0.0);
  if (!matchPattern(tensor, m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

SmallVector<Index> autodiff::positions(ArrayRef<int64_t> shape) {
  SmallVector<Index> variables;
  for (auto [dim, extent] : llvm::enumerate(shape))
    variables.push_back(Index::variable(dim, extent));
  return variables;
}

SmallVector<Index> autodiff::subscriptsOf(ViewOp view) {
  SmallVector<Index> subscripts;
  for (AffineExpr expr : view.getMap().getResults())
    subscripts.push_back(Index::from(expr, view.getType().getShape()));
  return subscripts;
}

Index autodiff::substituted(const Index &index, ArrayRef<Index> values) {
  return index.substitute(
      [&](const Index::Part &part) { return values[part.value]; });
}
