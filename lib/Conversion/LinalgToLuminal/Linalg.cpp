// The `linalg` dialect. A named op is read like a generic one, through its
// indexing maps and its body.

#include "Accumulate.h"

#include "Luminal/Transforms/Stages.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

/// Whether `luminal.live` on `op`, if any, names a size argument or -1 for each
/// of its loops.
static LogicalResult checkLive(Operation *op, int64_t loops) {
  if (!op->hasAttr(kLiveAttr))
    return success();
  auto live = op->getAttrOfType<DenseI64ArrayAttr>(kLiveAttr);
  ArrayRef<Type> types = op->getParentOfType<func::FuncOp>().getArgumentTypes();
  Type size = RankedTensorType::get({}, IntegerType::get(op->getContext(), 32));
  if (live && live.size() == loops &&
      llvm::all_of(live.asArrayRef(), [&](int64_t at) {
        return at == -1 || (uint64_t(at) < types.size() && types[at] == size);
      }))
    return success();
  return refuse(op) << kLiveAttr
                    << " must have, for each loop, -1 or the position of an "
                       "argument that is one i32";
}

/// For each loop that `luminal.live` gives a size, whether its index is below.
static Arrays liveTests(Importer &importer, Operation *op,
                        ArrayRef<Array> indices) {
  ArrayBuilder &b = importer.builder;
  auto live = op->getAttrOfType<DenseI64ArrayAttr>(kLiveAttr);
  if (!live)
    return {};
  auto function = op->getParentOfType<func::FuncOp>();
  Arrays tests;
  for (auto [at, index] : llvm::zip_equal(live.asArrayRef(), indices)) {
    if (at < 0)
      continue;
    Array size = importer.get(function.getArgument(at));
    tests.push_back(b.less(b.convert(index, size.element()), size));
  }
  return tests;
}

namespace {

/// One structured op, with the extents of its loops.
class Nest {
public:
  Nest(Importer &importer, linalg::LinalgOp op)
      : importer(importer), b(importer.builder), op(op),
        maps(op.getIndexingMapsArray()) {}

  Results convert();

private:
  LogicalResult findShape();
  /// The loop that gives each dimension of an output, or -1 if its extent is 1.
  /// Empty unless the output is such a permutation of loops.
  std::optional<SmallVector<int>> loopsOf(OpOperand &output);
  Arrays subscripts(OpOperand &operand);
  Arrays readArguments();
  Results reduce(const SmallBitVector &reduced);
  Results unroll(const SmallBitVector &reduced);
  Results addAtSubscripts();

  Importer &importer;
  ArrayBuilder &b;
  linalg::LinalgOp op;
  SmallVector<AffineMap> maps;
  SmallVector<int64_t> shape;
};

} // namespace

LogicalResult Nest::findShape() {
  shape.assign(op.getNumLoops(), -1);
  for (auto [operand, map] : llvm::zip_equal(op->getOperands(), maps)) {
    if (map.getNumSymbols() > 0)
      return refuse(op) << "an indexing map has symbols";
    for (auto [expr, extent] :
         llvm::zip(map.getResults(), importer.get(operand).shape())) {
      auto dim = dyn_cast<AffineDimExpr>(expr);
      if (!dim)
        continue;
      int64_t &known = shape[dim.getPosition()];
      if (known >= 0 && known != extent)
        return refuse(op) << "its operands' shapes differ";
      known = extent;
    }
  }
  if (!isSupportedShape(shape))
    return refuse(op) << "its loops have more than 2^40 steps";
  return success();
}

Arrays Nest::subscripts(OpOperand &operand) {
  return llvm::map_to_vector<2>(
      maps[operand.getOperandNumber()].getResults(), [&](AffineExpr expr) {
        return b.evaluate(expr, shape.size(), *importer.loops);
      });
}

std::optional<SmallVector<int>> Nest::loopsOf(OpOperand &output) {
  SmallVector<int> loops;
  SmallVector<Index> variables = positions(shape);
  for (auto [subscript, extent] : llvm::zip_equal(
           subscripts(output), importer.get(output.get()).shape())) {
    std::optional<Index> index = subscript.asIndex();
    if (extent == 1 && index == Index(0)) {
      loops.push_back(-1);
      continue;
    }
    int loop = int(llvm::find(variables, index) - variables.begin());
    if (loop == int(shape.size()) || shape[loop] != extent ||
        llvm::is_contained(loops, loop))
      return std::nullopt;
    loops.push_back(loop);
  }
  return loops;
}

Arrays Nest::readArguments() {
  Arrays arguments;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    arguments.push_back(
        b.gather(importer.get(operand->get()), subscripts(*operand)));
  return arguments;
}

Results Nest::unroll(const SmallBitVector &reduced) {
  int64_t steps = 1;
  for (unsigned dim : reduced.set_bits())
    steps *= shape[dim];
  if (steps > kMaxUnrolledSteps)
    return refuse(op) << "its body is no sum, product, bitwise reduction, "
                         "maximum or minimum, and its "
                      << steps << " steps are more than the limit of "
                      << kMaxUnrolledSteps << " for unrolling";
  Arrays state;
  for (int64_t step = 0; step < steps; ++step) {
    int64_t stride = steps;
    for (unsigned dim : reduced.set_bits()) {
      stride /= shape[dim];
      (*importer.loops)[dim] = b.iota({}, step / stride % shape[dim]);
    }
    Arrays arguments = readArguments();
    llvm::copy(state, arguments.end() - state.size());
    Results next = importer.run(op->getRegion(0), arguments);
    if (failed(next))
      return failure();
    Arrays live = liveTests(importer, op, *importer.loops);
    for (auto [value, old] :
         llvm::zip(*next, ArrayRef(arguments).take_back(next->size())))
      value = mask(b, live, value, old);
    state = std::move(*next);
  }
  return state;
}

Results Nest::reduce(const SmallBitVector &reduced) {
  Accumulation nest{importer, *op.getBlock(), shape, reduced};
  nest.live = liveTests(importer, op, *importer.loops);
  for (auto [value, array] :
       llvm::zip_equal(nest.body.getArguments(), readArguments()))
    importer.bind(value, array);
  if (failed(nest.runIndependentOps()))
    return failure();
  Arrays results;
  for (OpResult result : op->getResults()) {
    unsigned number = result.getResultNumber();
    std::optional<Array> array = result.use_empty()
                                     ? nest.get(nest.accumulator(number))
                                     : reduceAtOnce(nest, number);
    if (!array)
      return unroll(reduced);
    results.push_back(*array);
  }
  return results;
}

/// A sum whose output is written through any map, as overlapping windows are.
Results Nest::addAtSubscripts() {
  Accumulation nest{importer, *op.getBlock(), shape};
  nest.live = liveTests(importer, op, *importer.loops);
  std::optional<Contribution> step;
  if (op->getNumResults() == 1 &&
      nest.body.getNumArguments() == op->getNumOperands()) {
    for (auto [value, array] :
         llvm::zip_equal(nest.body.getArguments(), readArguments()))
      importer.bind(value, array);
    if (failed(nest.runIndependentOps()))
      return failure();
    step = matchContribution(nest, 0);
  }
  if (!step || step->combiner != Combiner::Add)
    return refuse(op) << "its outputs are not indexed by the same loops, each "
                         "once, and it is not a sum";
  OpOperand &output = *op.getDpsInitOperand(0);
  Array initial = importer.get(output.get());
  Array sums = b.scatter(step->term, subscripts(output), initial.shape());
  return Arrays{
      b.combine(Combiner::Add, b.convert(sums, initial.element()), initial)};
}

Results Nest::convert() {
  if (failed(findShape()) || failed(checkLive(op, op.getNumLoops())))
    return failure();
  Arrays outputs = importer.getAll(ValueRange(op.getDpsInits()));
  if (llvm::is_contained(shape, 0) || outputs.empty())
    return outputs;
  Arrays indices;
  for (unsigned dim = 0; dim < shape.size(); ++dim)
    indices.push_back(b.position(shape, dim));
  llvm::SaveAndRestore nest(importer.loops, std::optional(indices));

  // A loop is a reduction if the outputs do not depend on it.
  SmallVector<SmallVector<int>> layouts;
  SmallBitVector reduced;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    std::optional<SmallVector<int>> loops = loopsOf(output);
    if (!loops)
      return addAtSubscripts();
    SmallBitVector others(shape.size());
    for (auto [dim, extent] : llvm::enumerate(shape))
      others[dim] = extent > 1 && !llvm::is_contained(*loops, int(dim));
    if (!layouts.empty() && others != reduced)
      return addAtSubscripts();
    reduced = others;
    layouts.push_back(*loops);
  }

  Results values =
      reduced.any() || op.getNumReductionLoops() > 0 || op->hasAttr(kLiveAttr)
          ? reduce(reduced)
          : importer.run(op->getRegion(0), readArguments());
  if (failed(values))
    return failure();
  for (auto [output, value, loops] :
       llvm::zip_equal(outputs, *values, layouts)) {
    SmallVector<Index> point(shape.size());
    for (auto [dim, loop] : llvm::enumerate(loops))
      if (loop >= 0)
        point[loop] = Index::variable(dim, shape[loop]);
    Array first = output;
    output = b.read(b.broadcast(value, shape), first.shape(), point);
    // A rule may take a divisor out of a sum, which is 0 / 0 if there turn out
    // to be no terms.
    if (op->hasAttr("luminal.may_be_empty")) {
      Arrays starts(shape.size(),
                    Array::zeros(first.shape(), indices[0].element()));
      for (const Array &hasTerms : liveTests(importer, op, starts))
        output = b.select(hasTerms, output, first);
    }
  }
  return outputs;
}

static Results convert(Importer &importer, linalg::SoftmaxOp op) {
  ArrayBuilder &b = importer.builder;
  Array input = importer.get(op->getOperand(0));
  if (op->getNumResults() != 1 || !input.isFloat())
    return refuse(op) << "it does not act on tensors of floats";
  SmallBitVector along(input.rank());
  along.set(op.getDimension());
  if (failed(checkLive(op, input.rank())))
    return failure();
  Arrays indices;
  for (unsigned dim = 0; dim < input.rank(); ++dim)
    indices.push_back(b.position(input.shape(), dim));
  Arrays live = liveTests(importer, op, indices);
  auto reduce = [&](Combiner combiner, const Array &array) {
    Array ignored = identity(combiner, array.element());
    return b.reduce(combiner, mask(b, live, array, ignored), along);
  };
  Array weights =
      b.call(Function::Exp, b.sub(input, reduce(Combiner::Max, input)));
  return Arrays{
      b.call(Function::Div, {weights, reduce(Combiner::Add, weights)})};
}

bool importing::isLinalgOp(Operation *op) {
  return isa_and_present<linalg::LinalgDialect>(op->getDialect());
}

Results importing::importLinalg(Importer &importer, Operation *op) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return Arrays{(*importer.loops)[index.getDim()]};
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (importer.loops) {
    // StableHLO's bodies compute on tensors of rank 0.
    if (!structured || !llvm::all_of(op->getOperandTypes(), isScalar))
      return refuse(op) << "it is inside the body of a loop nest";
    Arrays arguments;
    for (OpOperand *operand : structured.getOpOperandsMatchingBBargs())
      arguments.push_back(importer.get(operand->get()));
    return importer.run(op->getRegion(0), arguments);
  }
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return convert(importer, softmax);
  if (structured)
    return Nest(importer, structured).convert();
  return refuseUnknown(op);
}
