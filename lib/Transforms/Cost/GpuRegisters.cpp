// A thread's code is a row of places: each nest of flat loops is one, and so
// are the two ends of a serial loop. A tile or a value takes registers from the
// first place that needs it to the last.

#include "GpuThread.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

namespace {

struct Span {
  unsigned first = UINT_MAX, last = 0;

  void include(Span other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

struct Life {
  Span span;
  double words = 0;
};

struct Place {
  /// The registers of what is needed here first, last, and neither.
  double born = 0, dying = 0, passing = 0;
  /// Those of values that live only here: used several times, and loaded.
  double reused = 0, loaded = 0;
  bool multiplies = false;
};

class RegisterCounter {
public:
  RegisterCounter(const LoopNest &nest, const Threads &threads,
                  const Repeats &repeats)
      : nest(nest), threads(threads), repeats(repeats),
        spans(nest.loops.size()) {}

  double count();

private:
  void number(const Loop &loop);
  Life &need(const void *thing, const Loop &home, const Statement &user);
  void addTile(const Statement &statement);
  void addOperands(const Statement &statement);
  void addProduct(const FragmentProduct &product, Place &place);

  const LoopNest &nest;
  const Threads &threads;
  const Repeats &repeats;
  /// By loop number.
  SmallVector<Span, 32> spans;
  SmallVector<Place, 32> places;
  DenseMap<const Statement *, unsigned> placeOf;
  DenseMap<const void *, Life> lives;
  llvm::SmallPtrSet<const void *, 8> packed, reused;
};

} // namespace

void RegisterCounter::number(const Loop &loop) {
  auto advance = [&] {
    if (!loop.parent || !loop.isFlat())
      places.emplace_back();
    return static_cast<unsigned>(places.size() - 1);
  };
  spans[loop.number].first = advance();
  for (Item item : loop.body) {
    unsigned place = advance();
    if (const auto *inner = dyn_cast<Loop *>(item))
      number(*inner);
    else
      placeOf[cast<Statement *>(item)] = place;
  }
  spans[loop.number].last = advance();
}

/// What a loop uses from outside lives through all of it.
Life &RegisterCounter::need(const void *thing, const Loop &home,
                            const Statement &user) {
  Life &life = lives[thing];
  unsigned place = placeOf.lookup(&user);
  life.span.include({place, place});
  for (const Loop *loop = user.home; loop->depth > home.depth;
       loop = loop->parent)
    if (loop->is(Mapping::Serial))
      life.span.include(spans[loop->number]);
  return life;
}

void RegisterCounter::addTile(const Statement &statement) {
  const Buffer &tile = *statement.buffer;
  // Seeded sums lie in the registers of their repair.
  if (statement.kind == Kind::Clear || tile.isShared() || tile.isIndexed ||
      tile.seed)
    return;
  if (statement.kind == Kind::Read && isInMatrixUnit(statement) &&
      statement.bytes() == 2)
    packed.insert(&tile);
  need(&tile, *tile.home, statement).words =
      static_cast<double>(tile.size()) *
      (packed.contains(&tile) ? 0.5 : wordsOf(tile.element));
}

/// The instances of `value` that one step of the unrolled loops needs.
static double heldOf(const Statement &value) {
  double held = instancesOf(value);
  for (const Loop *loop = value.home; loop->isFlat(); loop = loop->parent)
    if (loop->is(Mapping::Unrolled) && value.variesAlong(*loop))
      held /= slotsOf(*loop) /
              static_cast<double>(
                  value.address.stride(loop->number) == 1 ? value.width : 1);
  return held;
}

/// What is loaded together stays packed until it is used.
static double wordsOfValue(const Statement &value) {
  return value.width > 1 ? static_cast<double>(value.bytes()) / 4
                         : wordsOf(elementType(value.op->getResult(0)));
}

void RegisterCounter::addOperands(const Statement &statement) {
  unsigned place = placeOf.lookup(&statement);
  for (const Statement *operand : statement.operands) {
    operand = repeats.lookup_or(operand, operand);
    if (operand->kind == Kind::Read && !operand->buffer->isShared() &&
        !operand->buffer->isIndexed) {
      if (lives.contains(operand->buffer))
        need(operand->buffer, *operand->buffer->home, statement);
    } else if (isa<ConstantOp, IndexOp>(operand->op)) {
      continue;
    } else if (placeOf.lookup(operand) != place) {
      need(operand, *operand->home, *operand);
      need(operand, serialLoopOf(*operand->home), statement).words =
          instancesOf(*operand) * wordsOfValue(*operand);
    } else if (instancesOf(*operand) < instancesOf(statement) &&
               reused.insert(operand).second) {
      places[place].reused += heldOf(*operand) * wordsOfValue(*operand);
    }
  }
}

void RegisterCounter::addProduct(const FragmentProduct &product, Place &place) {
  /// A register of a subgroup holds 4 rows of one instruction's depth. Unless
  /// it is prefetched, the right factor comes a few registers at a time.
  constexpr double kRowsInRegister = 4, kFew = 16;
  place.multiplies = true;
  if (nest.groupMatrix)
    return;
  double left =
      product.left->leavesThread() ? product.rows / kRowsInRegister : 0;
  double right = product.columns / kRowsInRegister;
  place.reused +=
      nest.prefetched ? 2 * (left + right) : left + std::min(right, kFew);
}

double RegisterCounter::count() {
  /// Addresses, counters and the values of one computation.
  constexpr double kScalars = 14, kScalarsOfFragments = 26;
  /// The assembler starts no more loads at once than it has registers for.
  constexpr double kMostLoaded = 16, kMostAddresses = 16;
  number(nest.root());
  double addresses = 0;
  for (const Statement &statement : nest.statements) {
    if (repeats.contains(&statement))
      continue;
    Place &place = places[placeOf.lookup(&statement)];
    if (statement.buffer)
      addTile(statement);
    if (auto product = fragmentProductOf(statement, threads))
      addProduct(*product, place);
    else if (statement.kind == Kind::Load)
      place.loaded += instancesOf(statement) * wordsOfValue(statement);
    if (!isInMatrixUnit(statement))
      addOperands(statement);
  }
  for (const Buffer &tile : nest.buffers) {
    if (!tile.source)
      continue;
    places[placeOf.lookup(tile.source)].loaded = 0;
    if (!tile.isBulk && tile.home->is(Mapping::Serial))
      addresses += runsOf(*tile.source->home);
  }

  for (auto [span, words] : llvm::make_second_range(lives)) {
    places[span.first].born += words;
    places[span.last].dying += span.last > span.first ? words : 0;
    for (unsigned place = span.first + 1; place < span.last; ++place)
      places[place].passing += words;
  }
  double most = 0;
  for (const Place &place : places)
    // Point by point, a result takes over the registers of its operands.
    most = std::max(
        most, place.passing + place.reused +
                  (place.multiplies
                       ? place.born + place.dying
                       : std::max({place.born, place.dying,
                                   std::min(place.loaded, kMostLoaded)})));
  return most + std::min(addresses, kMostAddresses) +
         (nest.hasFragments ? kScalarsOfFragments : kScalars);
}

double luminal::countRegisters(const LoopNest &nest, const Threads &threads,
                               const Repeats &repeats) {
  return RegisterCounter(nest, threads, repeats).count();
}
