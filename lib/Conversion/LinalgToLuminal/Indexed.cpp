#include "Indexed.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;
using llvm::SmallBitVector;

using Shape = SmallVector<int64_t>;

FailureOr<Array> ScalarFunction::operator()(ArrayRef<Array> arguments) const {
  Operation *owner = region.getParentOp();
  if (!llvm::all_of(region.getArgumentTypes(), isScalar))
    return refuse(owner) << "its body does not take scalars";
  llvm::SaveAndRestore nest(importer.loops, std::optional(Arrays()));
  Results results = importer.run(region, arguments);
  if (failed(results))
    return failure();
  if (results->size() != 1 ||
      !isScalar(region.front().back().getOperand(0).getType()))
    return refuse(owner) << "its body does not give one scalar";
  return importer.builder.broadcast(results->front(), commonShape(arguments));
}

static FailureOr<Array> expect(FailureOr<Array> result, Type element,
                               Region &region) {
  if (succeeded(result) && result->element() != element)
    return refuse(region.getParentOp()) << "its body does not give " << element;
  return result;
}

FailureOr<Array> ScalarFunction::holds(ArrayRef<Array> arguments) const {
  return expect((*this)(arguments), IntegerType::get(region.getContext(), 1),
                region);
}

FailureOr<Array> ScalarFunction::update(const Array &old,
                                        const Array &other) const {
  return expect(oldIsLast ? (*this)({other, old}) : (*this)({old, other}),
                old.element(), region);
}

namespace {

/// What a scatter's body does, as far as it matters when windows overlap.
struct Effect {
  bool replaces = false;
  std::optional<Combiner> combiner;
  /// Whether it is the minimum, which `combiner` gives as the maximum.
  bool reversed = false;
};

/// A scatter seen from each element of its destination. The loops are the
/// destination's dimensions and then those that tell the windows apart.
struct Reception {
  Reception(ArrayBuilder &builder, const Scatter &scatter);

  /// Whether the window at `coordinates` covers the element, and its value.
  std::pair<Array, Array> from(ArrayRef<Array> coordinates) const;
  /// The same for the last window that covers the element.
  std::pair<Array, Array> fromLast() const;
  Array toDest(const Array &array) const;

  ArrayBuilder &b;
  const Scatter &scatter;
  Shape shape;
  SmallBitVector windowDims;
  Arrays everyWindow;
};

} // namespace

/// Since the builder makes each op once, the body is a known function if it
/// gives the same array as that function does for two unknown values.
static FailureOr<Effect> findEffect(const ScalarFunction &combine,
                                    Type element) {
  ArrayBuilder &b = combine.importer.builder;
  Array old = b.unknown(Array::zeros({}, element)), other = b.unknown(old);
  FailureOr<Array> result = combine.update(old, other);
  if (failed(result))
    return failure();
  if (*result == other)
    return Effect{true};
  // Bodies compute on signless integers.
  Type bits = old.isFloat()
                  ? element
                  : IntegerType::get(element.getContext(), old.width());
  for (Type type : {element, bits})
    for (auto [x, y] : {std::pair(old, other), std::pair(other, old)}) {
      x = b.convert(x, type);
      y = b.convert(y, type);
      if (type == element && *result == b.min(x, y))
        return Effect{false, Combiner::Max, true};
      if (type == element && *result == b.max(x, y))
        return Effect{false, Combiner::Max};
      if (*result == b.convert(b.add(x, y), element))
        return Effect{false, old.isBool() ? Combiner::Or : Combiner::Add};
      if (*result == b.convert(b.mul(x, y), element))
        return Effect{false, Combiner::Mul};
    }
  return Effect{};
}

Reception::Reception(ArrayBuilder &builder, const Scatter &scatter)
    : b(builder), scatter(scatter), shape(scatter.dest.shape()) {
  for (auto [dim, extent] :
       llvm::zip_equal(scatter.along, scatter.updates.shape()))
    if (dim < 0)
      shape.push_back(extent);
  if (!isSupportedShape(shape))
    return;
  windowDims.resize(shape.size());
  windowDims.set(scatter.dest.rank(), shape.size());
  for (unsigned dim : windowDims.set_bits())
    everyWindow.push_back(b.position(shape, dim));
}

Array Reception::toDest(const Array &array) const {
  SmallVector<Index> point = positions(scatter.dest.shape());
  point.resize(shape.size());
  return b.read(b.broadcast(array, shape), scatter.dest.shape(), point);
}

std::pair<Array, Array> Reception::from(ArrayRef<Array> coordinates) const {
  Arrays distances;
  Shape window(scatter.dest.rank(), 1);
  for (auto [dim, start] : llvm::enumerate(scatter.starts(coordinates)))
    distances.push_back(b.sub(b.position(shape, dim), start));
  Arrays subscripts;
  for (auto [dim, extent] :
       llvm::zip_equal(scatter.along, scatter.updates.shape())) {
    subscripts.push_back(dim < 0 ? coordinates.consume_front()
                                 : distances[dim]);
    if (dim >= 0)
      window[dim] = extent;
  }
  Array covers =
      identity(Combiner::And, IntegerType::get(b.loc.getContext(), 1));
  for (auto [distance, extent] : llvm::zip_equal(distances, window)) {
    Array zero = distance.integer(0);
    covers = b.bitAnd(covers, extent == 1 ? b.equal(distance, zero)
                                          : b.lessEqual(zero, distance));
    if (extent > 1)
      covers = b.bitAnd(covers, b.less(distance, distance.integer(extent)));
  }
  return {covers, b.broadcast(b.gather(scatter.updates, subscripts), shape)};
}

std::pair<Array, Array> Reception::fromLast() const {
  ArrayRef<int64_t> counts = ArrayRef(shape).take_back(everyWindow.size());
  std::pair<Array, Array> each = from(everyWindow);
  if (llvm::product_of(counts) == 1)
    return each;
  Array number = b.iota(
      shape,
      Index::flatten(ArrayRef<Index>(positions(shape)).take_back(counts.size()),
                     counts));
  Array none = number.integer(-1);
  Array last =
      b.reduce(Combiner::Max, b.select(each.first, number, none), windowDims);
  Array rest = b.max(last, last.integer(0));
  Arrays coordinates;
  for (int64_t count : llvm::reverse(counts)) {
    coordinates.insert(coordinates.begin(), b.mod(rest, rest.integer(count)));
    rest = b.quotient(rest, rest.integer(count));
  }
  return {b.less(none, last), from(coordinates).second};
}

static Array addWindows(ArrayBuilder &b, const Scatter &scatter) {
  ArrayRef<int64_t> shape = scatter.updates.shape();
  Arrays coordinates;
  for (auto [dim, along] : llvm::enumerate(scatter.along))
    if (along < 0)
      coordinates.push_back(b.position(shape, dim));
  Arrays subscripts = scatter.starts(coordinates);
  for (auto [dim, along] : llvm::enumerate(scatter.along))
    if (along >= 0)
      subscripts[along] = b.add(subscripts[along], b.position(shape, dim));
  return b.combine(
      Combiner::Add, scatter.dest,
      b.scatter(scatter.updates, subscripts, scatter.dest.shape()));
}

static Array combineWindows(const Reception &reception, Effect effect) {
  ArrayBuilder &b = reception.b;
  auto ranked = [&](const Array &array) {
    if (!effect.reversed)
      return array;
    return array.isFloat() ? b.call(Function::Neg, array) : b.bitNot(array);
  };
  Combiner combiner = effect.combiner.value_or(Combiner::Add);
  auto [covers, value] = reception.from(reception.everyWindow);
  Array terms =
      b.select(covers, ranked(value), identity(combiner, value.element()));
  Array total =
      reception.toDest(b.reduce(combiner, terms, reception.windowDims));
  return ranked(b.combine(combiner, ranked(reception.scatter.dest), total));
}

Results importing::convertScatter(Operation *op, const Scatter &scatter,
                                  const ScalarFunction &combine) {
  ArrayBuilder &b = combine.importer.builder;
  if (scatter.dest.element() != scatter.updates.element())
    return refuse(op) << "its operands' element types differ";
  if (scatter.dest.empty() || scatter.updates.empty())
    return Arrays{scatter.dest};
  FailureOr<Effect> effect = findEffect(combine, scatter.dest.element());
  if (failed(effect))
    return failure();
  Reception reception(b, scatter);
  bool single =
      llvm::all_of(ArrayRef(reception.shape).drop_front(scatter.dest.rank()),
                   [](int64_t count) { return count == 1; });
  if (effect->combiner == Combiner::Add && !single && scatter.dest.rank() > 0)
    return Arrays{addWindows(b, scatter)};
  if (!isSupportedShape(reception.shape))
    return refuse(op) << "it needs more than 2^40 steps";

  if (single || effect->replaces || scatter.windowsAreDisjoint) {
    auto [covers, value] = reception.fromLast();
    FailureOr<Array> updated =
        combine.update(scatter.dest, reception.toDest(value));
    if (failed(updated))
      return failure();
    return Arrays{b.select(reception.toDest(covers), *updated, scatter.dest)};
  }
  if (!effect->combiner)
    return refuse(op) << "its indices may repeat, and its body is no "
                         "replacement, sum, product, maximum or minimum";
  return Arrays{combineWindows(reception, *effect)};
}

/// Whether the element at `other` goes before the one at `own`. What is not
/// equal to itself under "less or equal", as NaN is not, goes last.
static FailureOr<Array> goesBefore(const ScalarFunction &compare, bool strict,
                                   ArrayRef<Array> other, ArrayRef<Array> own,
                                   const Array &wasBefore) {
  ArrayBuilder &b = compare.importer.builder;
  Arrays answers;
  for (auto [first, second] : {std::pair(other, own), std::pair(own, other),
                               std::pair(other, other), std::pair(own, own)}) {
    Arrays arguments;
    for (auto [x, y] : llvm::zip_equal(first, second))
      arguments.append({x, y});
    FailureOr<Array> answer = compare.holds(arguments);
    if (failed(answer))
      return failure();
    answers.push_back(*answer);
  }
  Array notBackward = b.bitNot(answers[1]);
  if (strict)
    return b.select(wasBefore, notBackward, answers[0]);
  Array ordered = b.select(wasBefore, answers[0], notBackward);
  Array beforeUnordered = b.bitOr(answers[2], wasBefore);
  return b.select(answers[3], b.bitAnd(answers[2], ordered), beforeUnordered);
}

// An element's place is the number of elements that go before it.
Results importing::convertSort(Operation *op, ArrayRef<Array> inputs,
                               int64_t dim, const ScalarFunction &compare,
                               bool strict) {
  ArrayBuilder &b = compare.importer.builder;
  ArrayRef<int64_t> shape = commonShape(inputs);
  if (dim < 0 || dim >= int64_t(shape.size()) ||
      llvm::any_of(inputs, [&](const Array &a) { return a.shape() != shape; }))
    return refuse(op) << "its dimension does not fit its operands' shapes";
  Shape pairs(shape);
  pairs.push_back(shape[dim]);
  if (!isSupportedShape(pairs))
    return refuse(op) << "it needs more than 2^40 steps";

  SmallVector<Index> here = positions(shape), there = here;
  there[dim] = Index::variable(shape.size(), shape[dim]);
  Arrays keys, own, other;
  for (const Array &input : inputs) {
    keys.push_back(b.stored(input));
    own.push_back(b.read(keys.back(), pairs, here));
    other.push_back(b.read(keys.back(), pairs, there));
  }
  FailureOr<Array> before = goesBefore(
      compare, strict, other, own,
      b.less(b.position(pairs, shape.size()), b.position(pairs, dim)));
  if (failed(before))
    return failure();
  SmallBitVector last(pairs.size());
  last.set(shape.size());
  Type count = IntegerType::get(op->getContext(), 32);
  here.emplace_back(0);
  Arrays subscripts;
  for (unsigned each = 0; each < shape.size(); ++each)
    subscripts.push_back(b.position(shape, each));
  Array origin = b.convert(subscripts[dim], count);
  subscripts[dim] = b.read(
      b.reduce(Combiner::Add, b.convert(*before, count), last), shape, here);
  subscripts[dim] = b.scatter(origin, subscripts, shape);
  return llvm::map_to_vector<2>(
      keys, [&](const Array &key) { return b.gather(key, subscripts); });
}

// Each round doubles the length of the runs that are combined.
FailureOr<Array> importing::convertScan(Array input, unsigned dim,
                                        const ScalarFunction &combine) {
  ArrayBuilder &b = combine.importer.builder;
  ArrayRef<int64_t> shape = input.shape();
  for (int64_t run = 1; run < shape[dim]; run *= 2) {
    if (run > 1)
      input = b.stored(input);
    SmallVector<Index> earlier = positions(shape);
    earlier[dim] = earlier[dim] + -run;
    FailureOr<Array> both =
        combine.update(b.read(input, shape, earlier), input);
    if (failed(both))
      return failure();
    input =
        b.select(b.less(b.position(shape, dim), b.iota({}, run)), input, *both);
  }
  return input;
}
