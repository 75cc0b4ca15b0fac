// Operations that move elements without changing them.

#include "Array.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

Array ArrayBuilder::reshape(const Array &array, ArrayRef<int64_t> shape) {
  if (array.constant)
    return Array::splat(shape, array.constant);
  Index offset = Index::flatten(positions(shape), shape);
  SmallVector<Index> subscripts;
  int64_t stride = array.type.getNumElements();
  for (int64_t extent : array.shape()) {
    stride /= extent;
    subscripts.push_back(offset.floorDiv(stride).mod(extent));
  }
  return read(array, shape, subscripts);
}

/// `subscript` without the clamps to `extent` that a gather applies anyway.
static Array withoutClamps(Array subscript, int64_t extent) {
  while (subscript.source) {
    auto call = subscript.source.getDefiningOp<CallOp>();
    APInt bound;
    if (!call || !matchPattern(call.getInputs().back(), m_ConstantInt(&bound)))
      break;
    if (!(call.getCallee() == Function::Min && bound.sge(extent - 1)) &&
        !(call.getCallee() == Function::Max && bound.sle(0)))
      break;
    subscript.source = call.getInputs().front();
  }
  return subscript;
}

Array ArrayBuilder::gather(const Array &array, ArrayRef<Array> subscripts) {
  if (subscripts.empty())
    return array;
  ArrayRef<int64_t> shape = commonShape(subscripts);
  SmallVector<Index> affine;
  for (const Array &subscript : subscripts)
    if (std::optional<Index> index = subscript.asIndex())
      affine.push_back(*index);
  if (affine.size() == subscripts.size() || array.constant)
    return read(array, shape, affine);

  SmallBitVector dims(shape.size());
  for (const Array &subscript : subscripts)
    dims |= subscript.varying();
  SmallVector<Value> indices;
  for (auto [subscript, extent] : llvm::zip_equal(subscripts, array.shape()))
    indices.push_back(materialize(
        broadcast(withoutClamps(narrowed(subscript), extent), shape), dims));
  Value input = materialize(array);
  Type type = pointwiseType(array.element(), indices);
  return spread(intern(GatherOp::create(builder, loc, type, input, indices)),
                shape, dims);
}

Array ArrayBuilder::scatter(const Array &array, ArrayRef<Array> subscripts,
                            ArrayRef<int64_t> shape) {
  if (array.empty() || llvm::is_contained(shape, 0))
    return Array::zeros(shape, array.element());
  SmallVector<Value> indices;
  for (const Array &subscript : subscripts)
    indices.push_back(
        materialize(broadcast(narrowed(subscript), array.shape())));
  Value input = materialize(array);
  return Array::of(intern(ScatterOp::create(
      builder, loc, array.type.clone(shape), input, indices)));
}

Array ArrayBuilder::insert(const Array &array, const Array &background,
                           ArrayRef<Array> offsets, ArrayRef<int64_t> strides) {
  if (array.empty() || background.empty())
    return background;
  ArrayRef<int64_t> shape = background.shape();
  Array zero = iota({}, 0);
  Array inside = Array::splat({}, builder.getBoolAttr(true));
  Arrays subscripts;
  SmallVector<Index> affine;
  SmallVector<AffineExpr> gaps;
  for (unsigned dim = 0; dim < shape.size(); ++dim) {
    Array distance = sub(position(shape, dim), offsets[dim]);
    Array stride = iota({}, strides[dim]);
    Array gap = floorMod(distance, stride);
    Array end = mul(stride, iota({}, array.shape()[dim]));
    inside =
        bitAnd(inside, bitAnd(lessEqual(zero, distance), less(distance, end)));
    inside = bitAnd(inside, equal(gap, zero));
    subscripts.push_back(floorDiv(distance, stride));
    std::optional<Index> index = subscripts.back().asIndex();
    std::optional<Index> rest = gap.asIndex();
    if (!index || !rest)
      continue;
    affine.push_back(*index);
    if (*rest != Index(0))
      gaps.push_back(rest->toAffine(builder.getContext()));
  }
  if (!background.constant || inside.constant || affine.size() < shape.size())
    return select(inside, gather(array, subscripts), background);

  IntegerSet valid;
  if (!gaps.empty())
    valid = IntegerSet::get(shape.size(), 0, gaps,
                            SmallVector<bool>(gaps.size(), true));
  return Array::of(
      view(materialize(array), shape, affine, valid, background.constant));
}

Array ArrayBuilder::concatenate(ArrayRef<Array> parts, unsigned dim) {
  if (parts.size() == 1)
    return parts.front();
  Array head = concatenate(parts.take_front(parts.size() / 2), dim);
  Array tail = concatenate(parts.drop_front(parts.size() / 2), dim);
  SmallVector<int64_t> shape(head.shape());
  int64_t split = shape[dim];
  shape[dim] += tail.shape()[dim];
  SmallVector<Index> subscripts = positions(shape);
  Array first = read(head, shape, subscripts);
  subscripts[dim] = subscripts[dim] + -split;
  Array second = read(tail, shape, subscripts);
  return select(less(position(shape, dim), iota({}, split)), first, second);
}
