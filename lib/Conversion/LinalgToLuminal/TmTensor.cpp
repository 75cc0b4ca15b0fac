// The `tm_tensor` ops that torch-mlir's lowering to linalg leaves.

#include "Indexed.h"
#include "LeftoverOps.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

using Shape = SmallVector<int64_t>;

static LogicalResult mismatch(Operation *op) {
  return refuse(op) << "its dimensions do not fit its operands' shapes";
}

/// The results are the prefixes, and the last of them.
static Results convert(Importer &importer, tm_tensor::ScanOp op) {
  Array input = importer.get(op.getInput());
  uint64_t dim = op.getDimension();
  if (dim >= input.rank())
    return mismatch(op);
  if (!op.getInclusive())
    return refuse(op) << "it is not inclusive";
  FailureOr<Array> prefixes =
      convertScan(input, dim, {importer, op.getCombiner()});
  if (failed(prefixes))
    return failure();
  Shape rest(input.shape());
  rest.erase(rest.begin() + dim);
  SmallVector<Index> last = positions(rest);
  last.insert(last.begin() + dim, input.shape()[dim] - 1);
  return Arrays{*prefixes, importer.builder.read(*prefixes, rest, last)};
}

static Results convert(Importer &importer, tm_tensor::ScatterOp op) {
  ArrayBuilder &b = importer.builder;
  Scatter scatter{importer.get(op.getDest()), importer.get(op.getUpdates())};
  Array indices = importer.get(op.getIndices());
  ArrayRef<int64_t> indexed = op.getDimensionMap();
  int64_t rank = scatter.dest.rank();
  int64_t windowRank = int64_t(scatter.updates.rank()) - 1;
  if (windowRank < 0 || windowRank > rank ||
      indices.shape() !=
          ArrayRef({scatter.updates.shape()[0], int64_t(indexed.size())}) ||
      llvm::any_of(indexed,
                   [&](int64_t dim) { return dim < 0 || dim >= rank; }))
    return mismatch(op);
  scatter.along.push_back(-1);
  llvm::append_range(scatter.along, llvm::seq(rank - windowRank, rank));
  scatter.starts = [&](ArrayRef<Array> coordinates) {
    Arrays starts(rank, b.iota({}, 0));
    for (auto [number, dim] : llvm::enumerate(indexed))
      starts[dim] = b.convert(
          b.gather(indices, {coordinates[0], b.iota({}, int64_t(number))}),
          starts[dim].element());
    return starts;
  };
  scatter.windowsAreDisjoint = op.getUniqueIndices();
  return convertScatter(op, scatter,
                        {importer, op.getCombiner(), /*oldIsLast=*/true});
}

static Results convert(Importer &importer, tm_tensor::SortOp op) {
  return convertSort(op, importer.getAll(op.getInputs()),
                     int64_t(op.getDimension()), {importer, op.getCombiner()},
                     /*strict=*/false);
}

/// Queries, keys, values and perhaps a mask, each with one batch dimension.
static Results convert(Importer &importer, tm_tensor::AttentionOp op) {
  ArrayBuilder &b = importer.builder;
  Arrays in = importer.getAll(op.getInputs());
  if (in.size() < 3 || in.size() > 4 || !in[0].isFloat() ||
      llvm::any_of(in,
                   [](const Array &a) { return a.rank() != 3 || a.empty(); }))
    return mismatch(op);
  if (!op->getDiscardableAttrs().empty())
    return refuse(op) << "it has attributes";
  enum Loop : uint8_t { Batch, Query, Key, Depth, Column };
  Shape shape{in[0].shape()[0], in[0].shape()[1], in[1].shape()[1],
              in[0].shape()[2], in[2].shape()[2]};
  if (!isSupportedShape(shape))
    return refuse(op) << "it needs more than 2^40 steps";
  SmallVector<Index> at = positions(shape);
  const std::pair<Loop, Loop> layouts[] = {
      {Query, Depth}, {Key, Depth}, {Key, Column}, {Query, Key}};
  for (auto [array, layout] : llvm::zip(in, layouts)) {
    auto [row, column] = layout;
    bool isMask = column == Key && array.isBool();
    if (array.shape() != ArrayRef({shape[Batch], shape[row], shape[column]}) ||
        (array.element() != in[0].element() && !isMask))
      return mismatch(op);
    array = b.read(array, shape, {at[Batch], at[row], at[column]});
  }
  auto reduce = [&](Combiner combiner, const Array &array, Loop loop) {
    return b.reduce(combiner, array,
                    llvm::SmallBitVector(shape.size()).set(loop));
  };

  Array lowest = identity(Combiner::Max, in[0].element());
  Array scores = reduce(Combiner::Add, b.mul(in[0], in[1]), Depth);
  scores = b.mul(scores, scores.number(1 / std::sqrt(double(shape[Depth]))));
  if (in.size() == 4)
    scores =
        in[3].isBool() ? b.select(in[3], scores, lowest) : b.add(scores, in[3]);
  Array top = reduce(Combiner::Max, scores, Key);
  Array weights = b.call(Function::Exp, b.sub(scores, top));
  weights =
      b.call(Function::Div, {weights, reduce(Combiner::Add, weights, Key)});
  Array mean = reduce(Combiner::Add, b.mul(weights, in[2]), Key);
  // PyTorch gives zeros for a query that the mask leaves no key.
  if (in.size() == 4)
    mean = b.select(b.equal(top, lowest), mean.number(0), mean);
  Shape result{shape[Batch], shape[Query], shape[Column]};
  SmallVector<Index> out = positions(result);
  return Arrays{b.read(mean, result, {out[0], out[1], 0, 0, out[2]})};
}

bool importing::isTmTensorOp(Operation *op) {
  return isa_and_present<tm_tensor::TmTensorDialect>(op->getDialect());
}

Results importing::importTmTensor(Importer &importer, Operation *op) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<tm_tensor::AttentionOp, tm_tensor::ScanOp, tm_tensor::ScatterOp,
            tm_tensor::SortOp>(
          [&](auto typed) { return convert(importer, typed); })
      .Default([](Operation *op) -> Results { return refuseUnknown(op); });
}
