#include "Luminal/LoopNest/LoopNest.h"

#include "BodyOrder.h"
#include "GpuNest.h"
#include "Narrowing.h"
#include "Sizes.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

/// The most additions in a row that an `f32` accumulator takes. Its error grows
/// with their number, so a longer chain accumulates in `f64`.
constexpr double kLongestChain = 1 << 14;

class NestBuilder {
public:
  NestBuilder(LoopNest &nest, KernelOp kernel, int64_t lanes, bool hasF64)
      : nest(nest), kernel(kernel), axes(nest.axes), lanes(lanes),
        hasF64(hasF64) {
    for (auto [i, axis] : llvm::enumerate(axes))
      for (unsigned level = 0; level < kDigits; ++level)
        if (axis.steps(level) > 1)
          stepping.insert({static_cast<unsigned>(i), level});
  }

  void build();

private:
  struct Stored {
    Buffer *buffer;
    Statement *finished;
  };

  void fail(Operation *op, const Twine &why) { nest.fail(op, why); }
  Type accumulatorType(Operation *term, double chain) const;
  DigitSet outerDigits(Operation *term) const;
  Loop *homeOf(Operation *term, DigitSet digits, Loop *at);
  Loop *open(Operation *term, Loop *parent, TileDigit digit, int rank = 0);
  Loop *open(Operation *term, Loop *at, ArrayRef<TileDigit> digits,
             int rank = 0);
  Statement *state(Kind kind, Operation *op, Loop *home, DigitSet digits);
  Statement *access(Kind kind, Operation *op, Loop *home, Buffer *buffer);
  Buffer *declare(Operation *term, Loop *home, Type element,
                  std::optional<Memory> memory, ArrayRef<TileDigit> tile,
                  ArrayRef<int64_t> padding = {});
  Index position(unsigned axis, DigitSet digits, Loop *at) const;
  Index inLoops(AffineExpr subscript, DigitSet digits, Loop *at) const;
  void address(Statement &statement, AffineMap subscripts,
               ArrayRef<int64_t> shape);

  Statement *value(Value term, Loop *at);
  Stored stored(Operation *term, Loop *at);
  Stored fill(ContiguousOp term, Loop *home);
  Stored reduce(ReduceOp term, Loop *home);
  void seed(Statement &repair, Loop *walk);
  Stored combine(ReduceOp term, Stored partial, const Loop &spread);
  Loop *aroundSteps(Operation *term, TileAttr over, Loop *home);
  Stored scan(ScanOp term, Loop *home);
  Stored previous(PreviousOp term, Loop *home);
  Statement *accumulate(Operation *term, Value summand, Loop *at, Buffer *sums);
  int rank(ReduceOp term, Digit digit);
  int hoisted(Operation *term, Digit digit);
  int height(Operation *term);

  LoopNest &nest;
  KernelOp kernel;
  ArrayRef<Axis> axes;
  int64_t lanes;
  bool hasF64;
  /// The digits that take more than one step. The others get no loop.
  DigitSet stepping;
  DenseMap<std::pair<Operation *, Loop *>, Statement *> values;
  DenseMap<std::pair<Operation *, Loop *>, Stored> stores;
  std::map<std::tuple<unsigned, TileDigit, int>, Loop *> shared;
  DenseMap<std::tuple<Operation *, unsigned, unsigned>, int> hoistedRanks;
  DenseMap<Operation *, int> heights;
};

} // namespace

static ArrayRef<TileDigit> loopsOf(TileAttr tile) {
  return tile ? tile.getLoops() : ArrayRef<TileDigit>();
}

static bool hasTile(Operation *term) {
  return isa<ContiguousOp, ScanOp, PreviousOp>(term) ||
         term->hasTrait<Reduction>();
}

static TileAttr tileOf(Operation *term) {
  return TypeSwitch<Operation *, TileAttr>(term)
      .Case<ContiguousOp, ScanOp, PreviousOp, SumReduceOp, MaxReduceOp>(
          [](auto op) { return op.getTileAttr(); })
      .Default([](Operation *) { return nullptr; });
}

/// The type of the accumulators that take in `chain` terms in a row.
Type NestBuilder::accumulatorType(Operation *term, double chain) const {
  Type element = elementType(term->getResult(0));
  if (!addsUp(term) || !isa<FloatType>(element) || element.isF64())
    return element;
  return hasF64 && chain > kLongestChain
             ? Type(Float64Type::get(term->getContext()))
             : Float32Type::get(term->getContext());
}

/// The innermost loop of `digit` that is open at `at`, or null.
static Loop *bindingOf(Digit digit, Loop *at) {
  for (; at->parent; at = at->parent)
    if (at->digit.digit == digit)
      return at;
  return nullptr;
}

static Loop *lanesLoop(Loop *at) {
  while (at && !at->is(Mapping::Lanes))
    at = at->parent;
  return at;
}

/// The loop, from `at` outward, whose steps keep partial results apart.
static Loop *spreadLoop(Loop *at) {
  while (at && at->digit.mapping <= Mapping::Unrolled)
    at = at->parent;
  return at;
}

DigitSet NestBuilder::outerDigits(Operation *term) const {
  DigitSet digits = digitsOf(term->getResult(0)) & stepping;
  TileAttr tile = tileOf(term);
  return tile ? digits - tile.getDigits() : digits;
}

/// The innermost loop of `digits`, all of which must be open.
Loop *NestBuilder::homeOf(Operation *term, DigitSet digits, Loop *at) {
  Loop *home = nullptr;
  DigitSet missing = digits & stepping;
  for (; at->parent; at = at->parent) {
    auto [axis, level] = at->digit.digit;
    if (!missing.contains(at->digit.digit))
      continue;
    // A later digit further out belongs to another walk along the axis.
    if (!(missing & DigitSet::of(axis, level + 1)).empty())
      break;
    home = home ? home : at;
    missing = missing - DigitSet::of(axis, level, level + 1);
  }
  if (!missing.empty())
    fail(term, "varies along axis " + axisName(missing.axes().front()) +
                   ", but a digit of it is in no loop around this use");
  return home ? home : &nest.loops.front();
}

/// Loops that agree on their parent, their digit and a non-zero `rank` are one.
Loop *NestBuilder::open(Operation *term, Loop *parent, TileDigit digit,
                        int rank) {
  auto [axis, level] = digit.digit;
  if (!stepping.contains(digit.digit))
    return parent;
  Loop *unshared = nullptr;
  Loop *&loop = rank ? shared[{parent->number, digit, rank}] : unshared;
  if (loop)
    return loop;

  loop = &nest.loops.emplace_back();
  loop->number = nest.loops.size() - 1;
  loop->depth = parent->depth + 1;
  loop->parent = parent;
  loop->digit = digit;
  loop->steps = axes[axis].steps(level);
  loop->stride = axes[axis].stride(level);
  parent->body.push_back(loop);
  for (unsigned before = 0; before < level; ++before) {
    if (!stepping.contains(Digit{axis, before}))
      continue;
    loop->earlier = bindingOf({axis, before}, parent);
    if (!loop->earlier)
      fail(term,
           "opens a digit of " + axisName(axis) + " before an earlier one");
  }

  if (nest.threads)
    sizeLoop(nest, *loop, term);
  else if (digit.mapping > Mapping::Lanes)
    fail(term, "has a loop for a GPU, but the target is a CPU");
  if (loop->is(Mapping::Lanes) && (loop->stride != 1 || lanesLoop(parent)))
    fail(term, "may put on lanes only the last digit of one axis at a time");
  if (loop->is(Mapping::Cores) &&
      (!isa<StoreOp>(term) || (parent->parent && !parent->is(Mapping::Cores))))
    fail(term, "may deal to cores only the first loops of the kernel's store");
  return loop;
}

Loop *NestBuilder::open(Operation *term, Loop *at, ArrayRef<TileDigit> digits,
                        int rank) {
  for (TileDigit digit : digits)
    at = open(term, at, digit, rank);
  return at;
}

Statement *NestBuilder::state(Kind kind, Operation *op, Loop *home,
                              DigitSet digits) {
  Statement &statement = nest.statements.emplace_back();
  statement.kind = kind;
  statement.op = op;
  statement.home = home;
  statement.digits = digits;
  home->body.push_back(&statement);
  return &statement;
}

Statement *NestBuilder::access(Kind kind, Operation *op, Loop *home,
                               Buffer *buffer) {
  Statement *statement = state(kind, op, home, digitsOf(op->getResult(0)));
  statement->buffer = buffer;
  for (auto [i, held] : llvm::enumerate(buffer->tile)) {
    // Clear and Combine take all the partial results at once.
    Loop *loop = bindingOf(held.digit, home);
    if (!loop ||
        (kind != Kind::Accumulate && !statement->digits.contains(held.digit)))
      continue;
    Index step = Index::variable(loop->number, loop->steps);
    if (nest.threads && !buffer->isShared()) {
      // The matrix unit takes a whole row of fragments at once.
      if (nest.hasFragments && loop->is(Mapping::Matrix) &&
          held.mapping == Mapping::ThreadsX) {
        statement->digits.insert(held.digit);
        continue;
      }
      if (held.isOnThreads() && held != loop->digit)
        fail(op, "is used by other threads than those that hold it, so it must "
                 "be in shared memory");
      if (held.isOnThreads())
        step = Index::variable(Loop::kFirstSlot + loop->number, loop->slots);
      else
        buffer->isIndexed |= !loop->is(Mapping::Unrolled);
    }
    statement->address = statement->address + step * buffer->stride(i);
    statement->digits.insert(held.digit);
  }
  return statement;
}

Buffer *NestBuilder::declare(Operation *term, Loop *home, Type element,
                             std::optional<Memory> memory,
                             ArrayRef<TileDigit> tile,
                             ArrayRef<int64_t> padding) {
  Buffer &buffer = nest.buffers.emplace_back();
  buffer.element = element;
  buffer.memory = memory.value_or(Memory::Cache);
  buffer.home = home;
  double size = 1;
  for (auto [i, digit] : llvm::enumerate(tile)) {
    if (!stepping.contains(digit.digit))
      continue;
    int64_t steps = axes[digit.digit.axis].steps(digit.digit.level);
    if (digit.mapping == Mapping::Lanes)
      steps = llvm::divideCeilSigned(steps, lanes) * lanes;
    if (nest.threads)
      steps = stepsHeld(nest, digit, buffer.isShared());
    size *= static_cast<double>(steps);
    if (size > 0x1p40)
      break;
    if (!padding.empty())
      buffer.padding.push_back(padding[i]);
    buffer.tile.push_back(digit);
    buffer.shape.push_back(steps);
  }
  if (buffer.isShared() && !nest.threads)
    fail(term, "is in a GPU's shared memory, but the target is a CPU");
  else if (buffer.memory == Memory::Global || buffer.memory == Memory::Constant)
    fail(term, "must be in cache or in register inside a kernel");
  else if (size > (buffer.memory == Memory::Register ? 0x1p12 : 0x1p40))
    fail(term, "has a tile too large for its memory");
  if (lanesLoop(home))
    fail(term, "must hold the digit that is on lanes in its tile");
  if (nest.threads && home->isFlat())
    fail(term,
         "must hold all unrolled digits and those on threads in its tile");
  home->buffers.push_back(&buffer);
  return &buffer;
}

/// The position along `axis`, where only `digits` count.
Index NestBuilder::position(unsigned axis, DigitSet digits, Loop *at) const {
  Index sum;
  for (unsigned level = 0; level < kDigits; ++level)
    if (digits.contains(Digit{axis, level}))
      if (Loop *loop = bindingOf({axis, level}, at))
        sum = sum + Index::variable(loop->number, loop->steps) * loop->stride;
  return sum;
}

Index NestBuilder::inLoops(AffineExpr subscript, DigitSet digits,
                           Loop *at) const {
  return Index::from(subscript, [&](AffineExpr leaf) {
    if (auto dim = dyn_cast<AffineDimExpr>(leaf))
      return position(dim.getPosition(), digits, at);
    return Index::symbol(cast<AffineSymbolExpr>(leaf).getPosition());
  });
}

void NestBuilder::address(Statement &statement, AffineMap subscripts,
                          ArrayRef<int64_t> shape) {
  // Digits overshoot the extent where a tail stops them, so the range is taken
  // from whole axes.
  Index byAxes;
  for (auto [subscript, size] : llvm::zip(subscripts.getResults(), shape)) {
    byAxes = byAxes * size + Index::from(subscript, axes);
    statement.address = statement.address * size +
                        inLoops(subscript, statement.digits, statement.home);
  }
  statement.mayStray = !byAxes.range().within(llvm::product_of(shape));
}

Statement *NestBuilder::value(Value term, Loop *at) {
  Operation *op = term.getDefiningOp();
  Loop *home = homeOf(op, digitsOf(term), at);
  if (Statement *known = values.lookup({op, home}))
    return known;

  // With only one step, nothing came before it.
  if (isa<ScanOp, PreviousOp>(op) &&
      (op->getAttrOfType<TileAttr>("over").getDigits() & stepping).empty())
    return value(op->getOperand(0), home);

  Statement *statement = nullptr;
  if (hasTile(op)) {
    auto [buffer, finished] = stored(op, home);
    statement = access(Kind::Read, op, home, buffer);
    statement->after = finished;
    return values[{op, home}] = statement;
  }
  auto load = dyn_cast<LoadOp>(op);
  SmallVector<Statement *, 3> operands;
  for (Value operand : load ? load.getSymbols() : op->getOperands())
    operands.push_back(value(operand, home));
  statement =
      state(load ? Kind::Load : Kind::Compute, op, home, digitsOf(term));
  statement->operands = std::move(operands);
  if (load)
    address(*statement, load.getSubscripts(),
            load.getSource().getType().getShape());
  else if (auto index = dyn_cast<IndexOp>(op))
    statement->address =
        inLoops(index.getSubscripts().getResult(0), digitsOf(term), home);
  else if (isa<StretchOp>(op) && home->parent)
    statement->steps = home;
  return values[{op, home}] = statement;
}

NestBuilder::Stored NestBuilder::stored(Operation *term, Loop *at) {
  Loop *home = homeOf(term, outerDigits(term), at);
  if (auto known = stores.find({term, home}); known != stores.end())
    return known->second;
  if (tileOf(term) &&
      !digitsOf(term->getResult(0)).contains(tileOf(term).getDigits()))
    fail(term, "has a digit in its tile that it does not vary along");
  // Each digit of the tile must be opened inside the outer ones.
  for (TileDigit digit : loopsOf(tileOf(term)))
    if (stepping.contains(digit.digit) &&
        !(outerDigits(term) & DigitSet::of(digit.digit.axis, digit.digit.level))
             .empty())
      fail(term, "must hold the last digits of an axis in its tile");
  if (!isa<ContiguousOp>(term) &&
      term->getAttr("memory") ==
          MemoryAttr::get(term->getContext(), Memory::Shared))
    fail(term, "cannot keep its state in shared memory");
  Stored result =
      TypeSwitch<Operation *, Stored>(term)
          .Case([&](ContiguousOp op) { return fill(op, home); })
          .Case([&](ScanOp op) { return scan(op, home); })
          .Case([&](PreviousOp op) { return previous(op, home); })
          .Default([&](Operation *op) { return reduce(ReduceOp(op), home); });
  return stores[{term, home}] = result;
}

NestBuilder::Stored NestBuilder::fill(ContiguousOp term, Loop *home) {
  ArrayRef<TileDigit> tile = loopsOf(term.getTileAttr());
  Buffer *buffer =
      declare(term, home, elementType(term), term.getMemory(), tile,
              term.getPadding().value_or(ArrayRef<int64_t>()));
  buffer->stages = static_cast<int64_t>(term.getStages().value_or(0));
  buffer->isBulk = term.getBulk();
  if (term.getSwizzled())
    swizzle(nest, *buffer, term);
  Loop *inner = open(term, home, tile);
  Statement *operand = value(term.getInput(), inner);
  Statement *write = access(Kind::Write, term, inner, buffer);
  write->operands = {operand};
  return {buffer, write};
}

/// The loop around the serial loop of a running term's steps, which holds its
/// state.
Loop *NestBuilder::aroundSteps(Operation *term, TileAttr over, Loop *home) {
  if (!home->parent || !home->is(Mapping::Serial) ||
      home->digit.digit != over.getLoops().front().digit ||
      (over.getDigits() & stepping).depth(home->digit.digit.axis) > 1) {
    fail(term, "must step in one serial loop, and hold all the digits inside "
               "that loop in its tile");
    return home;
  }
  return home->parent;
}

NestBuilder::Stored NestBuilder::scan(ScanOp term, Loop *home) {
  ArrayRef<TileDigit> tile = loopsOf(term.getTileAttr());
  Loop *outside = aroundSteps(term, term.getOver(), home);
  Buffer *sums = declare(
      term, outside, accumulatorType(term, static_cast<double>(home->steps)),
      term.getMemory(), tile);
  Statement *clear = access(Kind::Clear, term, open(term, outside, tile), sums);
  Statement *step =
      accumulate(term, term.getInput(), open(term, home, tile), sums);
  step->after = clear;
  return {sums, step};
}

NestBuilder::Stored NestBuilder::previous(PreviousOp term, Loop *home) {
  ArrayRef<TileDigit> tile = loopsOf(term.getTileAttr());
  Buffer *kept = declare(term, aroundSteps(term, term.getOver(), home),
                         elementType(term), term.getMemory(), tile);
  Buffer *given =
      declare(term, home, elementType(term), term.getMemory(), tile);
  Loop *inner = open(term, home, tile);
  Statement *operand = value(term.getInput(), inner);
  Statement *carry = access(Kind::Carry, term, inner, kept);
  carry->operands = {operand};
  carry->steps = home;
  Statement *write = access(Kind::Write, term, inner, given);
  write->operands = {carry};
  return {given, write};
}

/// One step of the reduction or scan `term`.
Statement *NestBuilder::accumulate(Operation *term, Value summand, Loop *at,
                                   Buffer *sums) {
  bool repaired = term->getNumOperands() > 1;
  auto product = summand.getDefiningOp<MulOp>();
  SmallVector<Statement *, 3> operands;
  if (sums->holdsMatrix && product && !repaired &&
      matrixOperand(product.getLhs()) && matrixOperand(product.getRhs()))
    operands = {value(matrixOperand(product.getLhs()), at),
                value(matrixOperand(product.getRhs()), at)};
  else if (repaired)
    operands = {value(summand, at), value(term->getOperand(1), at)};
  else if (product && addsUp(term) && isa<FloatType>(elementType(summand)) &&
           elementType(product.getLhs()) == elementType(product.getRhs()))
    operands = {value(product.getLhs(), at), value(product.getRhs(), at)};
  else
    operands = {value(summand, at)};
  Statement *step =
      access(repaired ? Kind::Repair : Kind::Accumulate, term, at, sums);
  step->operands = std::move(operands);
  return step;
}

NestBuilder::Stored NestBuilder::reduce(ReduceOp term, Loop *home) {
  Operation *op = term.operator->();
  if (term.getThrough())
    fail(op, "is marked through, so only a like reduction may use it");
  ArrayRef<TileDigit> tile = loopsOf(term.getTile());

  Loop *walk = home;
  DigitSet reduced;
  Value summand;
  double chain = 1;
  for (ReduceOp link = term; link;) {
    if (term.getTile() &&
        (term.getTile().getDigits() & stepping).depth(link.getAxis()))
      fail(op, "cannot hold a digit of a reduced axis in its tile");
    for (TileDigit digit : link.getOver().getLoops()) {
      bool shares = kernel.getSharedLoops() && stepping.contains(digit.digit);
      Loop *inner = open(op, walk, digit, shares ? rank(link, digit.digit) : 0);
      inner->reduces |= inner != walk;
      if (inner != walk && !inner->is(Mapping::Lanes))
        chain *= static_cast<double>(inner->digit.isOnThreads() ? inner->slots
                                                                : inner->steps);
      walk = inner;
    }
    reduced |= link.getOver().getDigits();
    summand = link.getInput();
    ReduceOp below(summand.getDefiningOp());
    link = below && below.getThrough() && below.isSum() == term.isSum()
               ? below
               : ReduceOp(nullptr);
  }

  // A reduced digit on lanes keeps one partial result for each of its steps.
  // One on threads keeps one in each thread.
  SmallVector<TileDigit> held(tile);
  Loop *spread = spreadLoop(walk);
  bool onMatrix = spread && spread->is(Mapping::Matrix);
  if (spread && spread->is(Mapping::Lanes))
    held.push_back(spread->digit);
  else if (spread && (spread->is(Mapping::Dealt) ||
                      spreadLoop(spread->parent) || op->getNumOperands() > 1))
    fail(op, "may spread only one reduced digit over threads, and none if it "
             "has a repair");
  Buffer *sums = declare(op, home, accumulatorType(op, onMatrix ? 1 : chain),
                         term.getMemory(), held);
  sums->holdsMatrix = onMatrix;
  Statement *clear = access(Kind::Clear, op, open(op, home, tile), sums);

  // Nothing inside a reduced loop waits for its accumulators, so all the
  // reductions that share it can share the loops of their tiles as well.
  Loop *inner =
      open(op, walk, tile, walk != home && kernel.getSharedLoops() ? -1 : 0);
  Statement *step = accumulate(op, summand, inner, sums);
  step->digits |= reduced;
  step->after = clear;
  if (nest.hasFragments && step->kind == Kind::Repair && summand.hasOneUse())
    seed(*step, walk);
  // Fragments are already where the threads need them.
  return spread && !(onMatrix && nest.hasFragments)
             ? combine(term, {sums, step}, *spread)
             : Stored{sums, step};
}

/// Lets a product in fragments add to the accumulators of `repair`, which runs
/// once for each step of `walk`, so that it needs none of its own.
void NestBuilder::seed(Statement &repair, Loop *walk) {
  const Statement &read = *repair.operands[0];
  Buffer *sums = read.buffer;
  if (read.kind != Kind::Read || !sums->holdsMatrix || sums->home != walk ||
      walk == repair.buffer->home || sums->tile != repair.buffer->tile ||
      !repair.buffer->element.isF32() ||
      !elementType(read.op->getResult(0)).isF32() || repair.buffer->isIndexed)
    return;
  sums->seed = &repair;
  Statement &clear = *read.after->after;
  clear.operands = {value(repair.op->getOperand(1), clear.home)};
}

/// Joins the partial results of lanes, and then those of subgroups.
NestBuilder::Stored NestBuilder::combine(ReduceOp term, Stored partial,
                                         const Loop &spread) {
  Operation *op = term.operator->();
  ArrayRef<TileDigit> tile = loopsOf(term.getTile());
  Loop *home = partial.buffer->home;
  auto joinInto = [&](Buffer *totals, const Loop *writtenAcross) {
    Loop *inner = open(op, home, tile);
    Statement *join = access(Kind::Combine, op, inner, partial.buffer);
    join->after = partial.finished;
    join->across = &spread;
    Statement *write = access(Kind::Write, op, inner, totals);
    write->operands = {join};
    write->across = writtenAcross;
    partial = {totals, write};
  };
  Type wide = partial.buffer->element;
  if (nest.threads && spread.digit.isOnThreads()) {
    const ThreadDimension &along =
        nest.threads->dimensions[spread.digit.dimension()];
    if (along.threads > along.lanes) {
      Buffer *parts = declare(op, home, wide, Memory::Shared, tile);
      parts->shape.push_back(along.threads / along.lanes);
      joinInto(parts, &spread);
    }
  }
  joinInto(declare(op, home, wide, term.getMemory(), tile), nullptr);
  return partial;
}

/// One more than the highest rank among the reductions that must finish before
/// the loop of `term` over `digit` can start.
int NestBuilder::rank(ReduceOp term, Digit digit) {
  int highest = 0;
  for (Value operand : term->getOperands())
    highest = std::max(highest, hoisted(operand.getDefiningOp(), digit));
  return 1 + highest;
}

int NestBuilder::hoisted(Operation *term, Digit digit) {
  if (!term)
    return 0;
  if (!outerDigits(term).contains(digit))
    return height(term);
  std::tuple key(term, digit.axis, digit.level);
  if (auto known = hoistedRanks.find(key); known != hoistedRanks.end())
    return known->second;
  int highest = 0;
  for (Value operand : term->getOperands())
    highest = std::max(highest, hoisted(operand.getDefiningOp(), digit));
  return hoistedRanks[key] = highest;
}

int NestBuilder::height(Operation *term) {
  if (!term)
    return 0;
  if (auto known = heights.find(term); known != heights.end())
    return known->second;
  int highest = 0;
  for (Value operand : term->getOperands())
    highest = std::max(highest, height(operand.getDefiningOp()));
  return heights[term] = highest + term->hasTrait<Reduction>();
}

void NestBuilder::build() {
  StoreOp store = kernel.getStore();
  nest.inPlace = kernel.getInPlace();
  DigitSet digits;
  for (TileDigit digit : loopsOf(store.getTileAttr()))
    digits.insert(digit.digit);
  if (!DigitSet::of(store.getSubscripts().getResults()).contains(digits))
    return fail(store, "has a digit in its tile that its subscripts lack");

  Loop *inner =
      open(store, &nest.loops.emplace_back(), loopsOf(store.getTileAttr()));
  Statement *operand = value(store.getInput(), inner);
  Statement *write = state(Kind::Store, store, inner, digits);
  write->operands = {operand};
  address(*write, store.getSubscripts(), store.getType().getShape());
  if (failed(sortBodies(nest)))
    fail(kernel, "has loops that wait for each other");
  if (!nest.culprit)
    stopAtSizes(nest);
}

void LoopNest::fail(Operation *op, const Twine &why) {
  if (!culprit) {
    culprit = op;
    problem = why.str();
  }
}

LogicalResult LoopNest::build(KernelOp kernel, int64_t lanes) {
  axes = kernel.getAxes().getAxes();
  if (kernel.getWorkgroup())
    fail(kernel, "is scheduled for a GPU, but the target is a CPU");
  prefetched = kernel.getPrefetched();
  NestBuilder(*this, kernel, lanes, /*hasF64=*/true).build();
  if (!culprit && (kernel.getNarrowed() || inPlace))
    narrowLoops(*this);
  return failure(culprit != nullptr);
}

LogicalResult LoopNest::build(KernelOp kernel, const Target &target) {
  if (!target.gpu)
    return build(kernel, target.lanes());
  axes = kernel.getAxes().getAxes();
  std::optional<Workgroup> workgroup = kernel.getWorkgroup();
  if (!workgroup) {
    fail(kernel, "is scheduled for a CPU, but the target is a GPU");
    return failure();
  }
  threads.emplace(*workgroup, target.gpu->subgroupSize);
  hasFragments = target.gpu->fragmentDepth != 0;
  groupMatrix = kernel.getGroupMatrix();
  prefetched = kernel.getPrefetched();
  persistent = kernel.getPersistent();
  stagedStore = kernel.getStore().getStaged();
  NestBuilder(*this, kernel, target.lanes(), target.gpu->hasF64).build();
  if (!culprit && (kernel.getNarrowed() || inPlace))
    narrowLoops(*this);
  if (!culprit)
    finishGpuNest(*this, kernel, target);
  return failure(culprit != nullptr);
}
