// Reductions of arrays by an associative operation.

#include "Array.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

/// How many elements one round combines, where the dialect has no reduction.
constexpr int64_t kRoundWidth = 16;

Array importing::identity(Combiner combiner, Type element) {
  Array zero = Array::zeros({}, element);
  switch (combiner) {
  case Combiner::Mul:
    return zero.isFloat() ? zero.number(1) : zero.integer(1);
  case Combiner::And:
    return zero.integer(-1);
  case Combiner::Max:
    if (zero.isFloat())
      return zero.number(-std::numeric_limits<double>::infinity());
    return zero.isSigned() ? zero.integer(llvm::minIntN(zero.width())) : zero;
  default:
    return zero;
  }
}

/// Each round shortens one dimension by combining slices of it, so the number
/// of ops is logarithmic in the extent.
Array ArrayBuilder::reduceInRounds(Combiner combiner, Value tensor,
                                   ArrayRef<int64_t> dims) {
  Array array = Array::of(tensor);
  Array ignored = identity(combiner, array.element());
  bool first = true;
  for (int64_t dim : dims) {
    for (SmallVector<int64_t> shape(array.shape()); shape[dim] > 1;) {
      int64_t extent = shape[dim];
      shape[dim] = llvm::divideCeilSigned(extent, kRoundWidth);
      Value input =
          materialize(std::exchange(first, false) ? array : stored(array));
      array = ignored;
      SmallVector<Index> subscripts = positions(shape);
      for (int64_t start = 0; start < extent; start += shape[dim]) {
        subscripts[dim] = Index::variable(dim, shape[dim]) + start;
        Array slice = start + shape[dim] <= extent
                          ? read(Array::of(input), shape, subscripts)
                          : Array::of(view(input, shape, subscripts, {},
                                           ignored.constant));
        array = combine(combiner, array, slice);
      }
    }
  }
  return reshape(
      array, cast<ShapedType>(reducedType(tensor.getType(), dims)).getShape());
}

Array ArrayBuilder::reduce(Combiner combiner, const Array &array,
                           const SmallBitVector &dims) {
  if (array.empty())
    return array;
  if (array.isBool() &&
      (combiner == Combiner::And || combiner == Combiner::Mul))
    return bitNot(reduce(Combiner::Max, bitNot(array), dims));
  if (array.isBool() && combiner == Combiner::Or)
    combiner = Combiner::Max;
  bool countsRepeats = combiner == Combiner::Add || combiner == Combiner::Mul ||
                       combiner == Combiner::Xor;

  SmallBitVector present = array.varying();
  SmallVector<int64_t> reduced;
  SmallVector<Index> kept;
  for (auto [dim, extent] : llvm::enumerate(array.shape())) {
    if (dims.test(dim) && extent > 1 && countsRepeats)
      present.set(dim);
    if (present.test(dim) && dims.test(dim))
      reduced.push_back(int64_t(reduced.size() + kept.size()));
    else if (present.test(dim))
      kept.push_back(Index::variable(dim, extent));
  }
  if (reduced.empty())
    return array;

  if (combiner == Combiner::Max) {
    Value input = materialize(narrowed(array), present);
    Value result = intern(MaxReduceOp::create(builder, loc, input, reduced));
    if (array.isSigned())
      ranges[result] = range(array);
    return convert(read(Array::of(result), array.shape(), kept),
                   array.element());
  }
  Value input = materialize(array, present);
  Array result =
      combiner == Combiner::Add
          ? Array::of(intern(SumReduceOp::create(builder, loc, input, reduced)))
          : reduceInRounds(combiner, input, reduced);
  return read(result, array.shape(), kept);
}
