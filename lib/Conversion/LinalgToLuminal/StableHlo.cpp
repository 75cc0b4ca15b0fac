// The StableHLO ops that JAX's lowering to linalg leaves.

#include "Indexed.h"
#include "LeftoverOps.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

using Dims = ArrayRef<int64_t>;

static Results convert(Importer &importer, stablehlo::BarrierOp op) {
  return importer.getAll(op.getInputs());
}

static Results convert(Importer &importer, stablehlo::CaseOp op) {
  SmallVector<Region *> branches(llvm::make_pointer_range(op.getBranches()));
  auto givesResults = [&](Region *branch) {
    return llvm::equal(branch->front().back().getOperandTypes(),
                       op->getResultTypes());
  };
  if (branches.empty() || !llvm::all_of(branches, givesResults))
    return refuse(op) << "its branches do not give its results";
  return runChosen(importer, op, importer.get(op.getChoice()), branches);
}

static Results convert(Importer &importer, stablehlo::WhileOp op) {
  auto test = [&](ArrayRef<Array> state) -> Results {
    Results tested = importer.run(op.getTest(), state);
    if (failed(tested))
      return failure();
    if (tested->size() != 1)
      return refuse(op) << "its body does not give one scalar";
    llvm::append_range(*tested, state);
    return tested;
  };
  return runWhile(
      op, importer.getAll(op.getInputs()), test,
      [&](ArrayRef<Array> state) { return importer.run(op.getStep(), state); });
}

/// The lowering leaves the reductions of no elements, or along no dimension.
static Results convert(Importer &importer, stablehlo::ReduceOp op) {
  Arrays in = importer.getAll(op.getInputs());
  size_t count = op->getNumResults();
  if (count == 1 && in.size() == 2 && in[1].rank() == 0 &&
      op.getDimensions().empty()) {
    FailureOr<Array> result =
        ScalarFunction{importer, op.getReducer()}.update(in[1], in[0]);
    return failed(result) ? Results() : Arrays{*result};
  }
  if (count == 0 || in.size() != 2 * count || !in.front().empty())
    return refuseUnknown(op);
  Arrays results;
  for (auto [initial, type] :
       llvm::zip_equal(ArrayRef(in).take_back(count), op->getResultTypes()))
    results.push_back(
        importer.builder.broadcast(initial, cast<ShapedType>(type).getShape()));
  return results;
}

static Results convert(Importer &importer, stablehlo::SortOp op) {
  Arrays in = importer.getAll(op.getInputs());
  auto dim = int64_t(op.getDimension());
  return convertSort(op, in,
                     dim < 0 ? dim + int64_t(commonShape(in).size()) : dim,
                     {importer, op.getComparator()}, /*strict=*/true);
}

static Dims orNone(DenseI64ArrayAttr dims) {
  return dims ? dims.asArrayRef() : Dims();
}

/// Whether `first` and `second` list dimensions below `rank`, none twice.
static bool distinct(Dims first, Dims second, int64_t rank) {
  llvm::SmallDenseSet<int64_t> seen;
  auto isNew = [&](int64_t dim) {
    return dim >= 0 && dim < rank && seen.insert(dim).second;
  };
  return llvm::all_of(first, isNew) && llvm::all_of(second, isNew);
}

/// The float type in a field of a product's algorithm, if the dialect has it.
static Type typeIn(DictionaryAttr algorithm, StringRef field) {
  auto type = algorithm.getAs<TypeAttr>(field);
  return type && isa<FloatType>(type.getValue())
             ? convertElementType(type.getValue())
             : Type();
}

/// Rounds the factors as the algorithm says, unless it splits them into parts,
/// and brings them to the widest type that the product names.
static void prepareFactors(ArrayBuilder &b, stablehlo::DotGeneralOp op,
                           Arrays &factors) {
  DictionaryAttr algorithm = op.getAlgorithm();
  auto products = algorithm.getAs<IntegerAttr>("num_primitive_operations");
  Type common = convertElementType(op.getType());
  if (factors[0].isFloat() && isa<FloatType>(common)) {
    for (Type type : {factors[0].element(), factors[1].element(),
                      typeIn(algorithm, "accumulation_type")})
      if (type && type != common &&
          type.getIntOrFloatBitWidth() >= common.getIntOrFloatBitWidth())
        common = type.isF64() ? type : Float32Type::get(op.getContext());
  }
  std::array<StringRef, 2> fields = {"lhs_precision_type",
                                     "rhs_precision_type"};
  for (auto [factor, field] : llvm::zip(factors, fields)) {
    if (Type type = typeIn(algorithm, field);
        type && products && products.getValue().isOne())
      factor = b.convert(factor, type);
    factor = b.convert(factor, common);
  }
}

static Results convert(Importer &importer, stablehlo::DotGeneralOp op) {
  ArrayBuilder &b = importer.builder;
  Arrays factors = importer.getAll(op->getOperands());
  std::array<Dims, 2> batch = {op.getLhsBatching(), op.getRhsBatching()};
  std::array<Dims, 2> summed = {op.getLhsContracting(), op.getRhsContracting()};
  auto mismatch = [&]() -> Results {
    return refuse(op) << "its dimensions do not fit its operands' shapes";
  };
  if (batch[0].size() != batch[1].size() ||
      summed[0].size() != summed[1].size() ||
      !distinct(batch[0], summed[0], factors[0].rank()) ||
      !distinct(batch[1], summed[1], factors[1].rank()))
    return mismatch();

  // The loops are the batch, each side's own dimensions, and the summed ones.
  SmallVector<int64_t> shape;
  std::array<SmallVector<size_t>, 2> loops;
  for (int side : {0, 1})
    loops[side].resize(factors[side].rank());
  auto pairUp = [&](const std::array<Dims, 2> &dims) {
    return llvm::all_of(llvm::zip(dims[0], dims[1]), [&](auto pair) {
      auto [left, right] = pair;
      loops[0][left] = loops[1][right] = shape.size();
      return shape.emplace_back(factors[0].shape()[left]) ==
             factors[1].shape()[right];
    });
  };
  if (!pairUp(batch))
    return mismatch();
  for (int side : {0, 1})
    for (int64_t dim = 0; dim < factors[side].rank(); ++dim)
      if (!llvm::is_contained(batch[side], dim) &&
          !llvm::is_contained(summed[side], dim)) {
        loops[side][dim] = shape.size();
        shape.push_back(factors[side].shape()[dim]);
      }
  Dims result = op.getType().getShape();
  if (result != Dims(shape) || !pairUp(summed))
    return mismatch();
  if (!isSupportedShape(shape))
    return refuse(op) << "it needs more than 2^40 steps";
  Type element = convertElementType(op.getType());
  if (llvm::is_contained(shape, 0))
    return Arrays{Array::zeros(result, element)};

  prepareFactors(b, op, factors);
  SmallVector<Index> at = positions(shape);
  for (int side : {0, 1})
    factors[side] = b.read(factors[side], shape,
                           llvm::map_to_vector(loops[side], [&](size_t loop) {
                             return at[loop];
                           }));
  Array sum = b.reduce(
      Combiner::Add, b.mul(factors[0], factors[1]),
      llvm::SmallBitVector(shape.size()).set(result.size(), shape.size()));
  SmallVector<Index> kept = positions(result);
  kept.resize(shape.size(), Index(0));
  return Arrays{b.convert(b.read(sum, result, kept), element)};
}

static Results convert(Importer &importer, stablehlo::ScatterOp op) {
  ArrayBuilder &b = importer.builder;
  stablehlo::ScatterDimsAttr dims = op.getScatterDimensionNumbers();
  Dims window = orNone(dims.getUpdateWindowDims());
  Dims inserted = orNone(dims.getInsertedWindowDims());
  Dims batch = orNone(dims.getInputBatchingDims());
  Dims indexBatch = orNone(dims.getScatterIndicesBatchingDims());
  Dims indexed = orNone(dims.getScatterDimsToOperandDims());
  int64_t vectorDim = dims.getIndexVectorDim();
  Scatter scatter{importer.get(op.getDest()), importer.get(op.getUpdates())};
  Array indices = importer.get(op.getIndices());
  int64_t rank = scatter.dest.rank();
  auto mismatch = [&]() -> Results {
    return refuse(op) << "its dimensions do not fit its operands' shapes";
  };
  if (!distinct(inserted, batch, rank) || !distinct(indexed, batch, rank) ||
      !distinct(window, {}, scatter.updates.rank()) ||
      !distinct(vectorDim, {}, indices.rank() + 1) ||
      !distinct(indexBatch, {}, indices.rank()) ||
      batch.size() != indexBatch.size() ||
      int64_t(window.size() + inserted.size() + batch.size()) != rank)
    return mismatch();

  SmallVector<int64_t> indexShape;
  int64_t next = 0;
  for (auto [dim, extent] : llvm::enumerate(scatter.updates.shape())) {
    while (llvm::is_contained(inserted, next) ||
           llvm::is_contained(batch, next))
      ++next;
    scatter.along.push_back(llvm::is_contained(window, int64_t(dim)) ? next++
                                                                     : -1);
    if (scatter.along.back() < 0)
      indexShape.push_back(extent);
  }
  if (vectorDim > int64_t(indexShape.size()))
    return mismatch();
  if (vectorDim == indices.rank())
    indices = b.reshape(indices, llvm::to_vector(llvm::concat<const int64_t>(
                                     indices.shape(), Dims({1}))));
  indexShape.insert(indexShape.begin() + vectorDim, int64_t(indexed.size()));
  if (indices.shape() != Dims(indexShape))
    return mismatch();

  scatter.starts = [&](ArrayRef<Array> coordinates) {
    Arrays starts(rank, b.iota({}, 0)), subscripts(coordinates);
    Array *component =
        subscripts.insert(subscripts.begin() + vectorDim, b.iota({}, 0));
    for (auto [number, dim] : llvm::enumerate(indexed)) {
      *component = b.iota({}, int64_t(number));
      starts[dim] =
          b.convert(b.gather(indices, subscripts), component->element());
    }
    for (auto [dim, indexDim] : llvm::zip_equal(batch, indexBatch))
      starts[dim] = subscripts[indexDim];
    return starts;
  };
  scatter.windowsAreDisjoint = op.getUniqueIndices();
  return convertScatter(op, scatter, {importer, op.getCombiner()});
}

/// The subscripts of the element that each window selects.
static Results selectInWindows(Importer &importer,
                               stablehlo::SelectAndScatterOp op) {
  ArrayBuilder &b = importer.builder;
  Array input = importer.get(op.getInput());
  Dims shape = importer.get(op.getUpdates()).shape();
  Dims window = op.getWindowDimensions();
  int64_t steps = llvm::product_of(window);
  if (steps > kMaxUnrolledSteps)
    return refuse(op) << "it has more steps than the limit of "
                      << kMaxUnrolledSteps;
  // The subscripts, and then the element itself.
  Arrays chosen;
  for (int64_t step = 0; step < steps; ++step) {
    Arrays next;
    int64_t rest = steps;
    for (auto [dim, extent, stride] :
         llvm::enumerate(window, op.getWindowStrides())) {
      rest /= extent;
      next.push_back(b.add(b.mul(b.position(shape, dim), b.iota({}, stride)),
                           b.iota({}, step / rest % extent)));
    }
    next.push_back(b.gather(input, next));
    if (step > 0) {
      FailureOr<Array> keeps = ScalarFunction{importer, op.getKeeps()}.holds(
          {chosen.back(), next.back()});
      if (failed(keeps))
        return failure();
      for (auto [old, value] : llvm::zip_equal(chosen, next))
        value = b.select(*keeps, old, value);
    }
    chosen = next;
  }
  chosen.pop_back();
  return chosen;
}

static Results convert(Importer &importer, stablehlo::SelectAndScatterOp op) {
  ArrayBuilder &b = importer.builder;
  Array input = importer.get(op.getInput());
  Array initial = importer.get(op.getInitial());
  Scatter scatter{b.broadcast(initial, input.shape()),
                  importer.get(op.getUpdates())};
  Dims window = op.getWindowDimensions();
  if (!llvm::all_equal({size_t(input.rank()), size_t(scatter.updates.rank()),
                        window.size(), op.getWindowStrides().size()}) ||
      initial.rank() > 0 || !isSupportedShape(window) ||
      llvm::is_contained(window, 0))
    return refuse(op) << "its dimensions do not fit its operands' shapes";
  if (DenseIntElementsAttr padding = op.getPaddingAttr())
    if (!llvm::all_of(padding, [](const APInt &size) { return size.isZero(); }))
      return refuse(op) << "it has padding of its own";
  Results chosen = selectInWindows(importer, op);
  if (failed(chosen))
    return failure();
  scatter.along.assign(input.rank(), -1);
  scatter.starts = [&](ArrayRef<Array> coordinates) {
    return llvm::map_to_vector<2>(*chosen, [&](const Array &subscript) {
      return b.gather(subscript, coordinates);
    });
  };
  return convertScatter(op, scatter, {importer, op.getCombiner()});
}

bool importing::isStableHloOp(Operation *op) {
  return isa_and_present<stablehlo::StableHloDialect>(op->getDialect());
}

Results importing::importStableHlo(Importer &importer, Operation *op) {
  return TypeSwitch<Operation *, Results>(op)
      .Case<stablehlo::BarrierOp, stablehlo::CaseOp, stablehlo::DotGeneralOp,
            stablehlo::ReduceOp, stablehlo::ScatterOp,
            stablehlo::SelectAndScatterOp, stablehlo::SortOp,
            stablehlo::WhileOp>(
          [&](auto typed) { return convert(importer, typed); })
      .Default([](Operation *op) -> Results { return refuseUnknown(op); });
}
