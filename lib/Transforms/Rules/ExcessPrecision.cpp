// As written, each op on f16 or bf16 rounds its result. Here it becomes an op
// on f32 and a cast, and its users read the value from before the cast, unless
// something depends on that rounding.

#include "Precision.h"
#include "SumAlgebra.h"

using namespace mlir;
using namespace mlir::luminal;

static bool calls(Operation *op, std::initializer_list<Function> functions) {
  auto call = dyn_cast<CallOp>(op);
  return call && llvm::is_contained(functions, call.getCallee());
}

static bool isFloatTerm(Value value) {
  return isa<TermType>(value.getType()) && isa<FloatType>(elementType(value));
}

static bool isNarrowTerm(Value value) {
  return isa<TermType>(value.getType()) && isNarrow(elementType(value));
}

/// Whether the result is one of the operands, up to its sign, or zero.
static bool isExact(Operation *op) {
  using enum Function;
  return isa<MaxReduceOp, ReindexOp>(op) ||
         calls(op, {Select, Max, Min, Neg, Abs}) ||
         (isa<MulOp>(op) && !llvm::all_of(op->getOperands(), isFloatTerm));
}

static bool isComparison(Operation *op) {
  return isa<LessThanOp>(op) ||
         calls(op, {Function::Equal, Function::LessEqual});
}

/// Whether the outcome of `test` only chooses between `term` and another value.
static bool onlyChooses(Operation *test, Value term) {
  return llvm::all_of(test->getUsers(), [&](Operation *user) {
    return isCall(user, Function::Not)
               ? onlyChooses(user, term)
               : isCall(user, Function::Select) &&
                     llvm::is_contained(user->getOperands(), term);
  });
}

/// Whether a comparison serves as well on unrounded values: a test of the sign
/// as in a ReLU, or a test for infinity or NaN in a type with the range of f32.
static bool needsNoRounding(Operation *test) {
  for (unsigned side : {0, 1}) {
    Value term = test->getOperand(side), other = test->getOperand(1 - side);
    std::optional<double> number = TermEditor::valueOf(other);
    if ((number == 0 && onlyChooses(test, term)) ||
        (elementType(term).isBF16() &&
         (term == other || (number && std::isinf(*number)))))
      return true;
  }
  return false;
}

/// Whether the least change of an operand can move the result far.
static bool jumpsWith(OpOperand &operand) {
  using enum Function;
  Operation *op = operand.getOwner();
  if (isComparison(op))
    return !needsNoRounding(op);
  return isa<ModOp>(op) ||
         (isa<CastOp>(op) && !isFloatTerm(op->getResult(0))) ||
         calls(op, {Floor, Ceil, Trunc, Round, RoundEven, Atan2, Bitcast}) ||
         (calls(op, {Pow, CopySign}) && operand.getOperandNumber() == 1);
}

/// The magnitude of the constant that `op` adds or subtracts, if any.
static std::optional<double> offsetOf(Operation *op) {
  if (isa<AddOp>(op) || isCall(op, Function::Sub))
    for (Value operand : op->getOperands())
      if (std::optional<double> number = TermEditor::valueOf(operand))
        return std::abs(*number);
  return std::nullopt;
}

/// Whether `op` is a sum, or leads to one by squares and widening.
static bool takesMoment(Operation *op) {
  bool squares = isa<MulOp>(op) && op->getOperand(0) == op->getOperand(1);
  if (!squares && !narrowSource(op))
    return isa<SumReduceOp>(op);
  return llvm::any_of(op->getUsers(), takesMoment);
}

/// The 16-bit value that a factor is, behind views and a cast to f32.
static Value narrowFactor(Value factor) {
  while (!isNarrowTerm(factor)) {
    Operation *op = factor.getDefiningOp();
    if (!isa<ReindexOp>(op) && !narrowSource(op))
      return {};
    factor = op->getOperand(0);
  }
  return factor;
}

/// The product of 16-bit factors that `op` sums, if it is one of matrices.
static MulOp matrixProductOf(Operation *op) {
  auto product = isa<SumReduceOp>(op) && ReduceOp(op).getOver()
                     ? op->getOperand(0).getDefiningOp<MulOp>()
                     : nullptr;
  if (!product || digitsOf(product.getLhs()) == digitsOf(product.getRhs()))
    return nullptr;
  auto isFactor = [&](Value factor) {
    return narrowFactor(factor) &&
           digitsOf(factor).depth(ReduceOp(op).getAxis());
  };
  return llvm::all_of(product->getOperands(), isFactor) ? product : nullptr;
}

namespace {

/// What a value is made from.
struct Origin {
  /// The type of all the floats behind it, back to the nearest 16-bit ones.
  /// Null if there are only constants, and f32 if there are several.
  Type element;
  /// The most matrix products on a way to it.
  unsigned products = 0;
  /// The axes of maxima that it is made from point by point, and lacks.
  DigitSet maxima;
};

class Widener {
public:
  explicit Widener(RegionOp region)
      : editor(region, kExcessPrecision),
        wide(Float32Type::get(region.getContext())) {}

  WidenedOps run() {
    for (Operation *op : editor.ops())
      trace(op);
    for (Operation *op : llvm::reverse(editor.ops()))
      decide(op);
    for (Operation *op : editor.ops())
      rewrite(op);
    return std::move(made);
  }

private:
  void trace(Operation *op);
  bool isImplicit(CastOp cast) const;
  bool usersNeedRounding(Value term) const;
  void decide(Operation *op);
  Value widened(Value term, Operation *user);
  void rewrite(Operation *op);

  TermEditor editor;
  Type wide;
  DenseMap<Value, Origin> origins;
  DenseSet<Operation *> matrixProducts;
  /// Values that all users read rounded, and those among them that also have
  /// the bits of the program as written, given its sums.
  DenseSet<Value> rounded, pinned;
  /// For a 16-bit value that need not be rounded, what it is a cast of.
  DenseMap<Value, Value> unrounded;
  WidenedOps made;
};

} // namespace

void Widener::trace(Operation *op) {
  Value result = op->getResult(0);
  if (!isFloatTerm(result))
    return;
  Origin origin;
  for (Value operand : op->getOperands()) {
    Origin below = origins.lookup(operand);
    if (below.element && below.element != origin.element)
      origin.element = origin.element ? wide : below.element;
    origin.products = std::max(origin.products, below.products);
    origin.maxima |= below.maxima;
  }
  if (isa<LoadOp>(op) || isNarrowTerm(result))
    origin.element = elementType(result);
  if (isa<SumReduceOp>(op))
    origin.maxima = {};
  else if (isa<MaxReduceOp>(op))
    origin.maxima |= ReduceOp(op).getOver().getDigits();
  origin.maxima = origin.maxima - digitsOf(result);
  if (MulOp product = matrixProductOf(op)) {
    ++origin.products;
    matrixProducts.insert(product);
  }
  origins[result] = origin;
}

/// Frontends write an op on 16-bit values as one on f32 between casts. Any
/// other cast is the user's, who may want just its rounding.
bool Widener::isImplicit(CastOp cast) const {
  Value input = cast.getInput();
  return elementType(input) == wide && input.hasOneUse() &&
         origins.lookup(input).element == elementType(cast);
}

bool Widener::usersNeedRounding(Value term) const {
  llvm::SmallSetVector<Operation *, 4> readers;
  for (Operation *user : term.getUsers()) {
    if (narrowSource(user))
      readers.insert_range(user->getUsers());
    else
      readers.insert(user);
  }
  std::optional<double> offset = offsetOf(term.getDefiningOp());
  return llvm::any_of(readers, [&](Operation *reader) {
    // A view is likely to read its operand from memory.
    if (auto view = dyn_cast<ReindexOp>(reader))
      return view.getSymbols().empty() ||
             llvm::any_of(view->getUsers(), [&](Operation *user) {
               return matrixProducts.contains(user);
             });
    if (isa<CastOp>(reader) ||
        (!reader->hasTrait<Pointwise>() && !ReduceOp(reader)))
      return true;
    // (x + c) - c rounds x to the grid of c.
    if (offset && offsetOf(reader) == offset)
      return true;
    if (readers.size() == 1 || matrixProducts.contains(reader))
      return false;
    // What outlasts a matrix product, as a residual does, is stored. So is the
    // result of one that a norm reads by whole rows.
    unsigned products = origins.lookup(term).products;
    return origins.lookup(reader->getResult(0)).products > products ||
           (products && isa<AddOp, CastOp>(term.getDefiningOp()) &&
            takesMoment(reader));
  });
}

void Widener::decide(Operation *op) {
  Value result = op->getResult(0);
  if (isNarrowTerm(result)) {
    auto cast = dyn_cast<CastOp>(op);
    if (pinned.contains(result) || (cast && !isImplicit(cast)) ||
        usersNeedRounding(result))
      rounded.insert(result);
    // A rounded maximum bounds only values that are rounded too.
    if (rounded.contains(result) && !origins.lookup(result).maxima.empty() &&
        !llvm::all_of(result.getUsers(), llvm::IsaPred<StoreOp>))
      pinned.insert(result);
  }
  bool passesOn = pinned.contains(result) && !isa<SumReduceOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (isFloatTerm(operand.get()) && (passesOn || jumpsWith(operand)))
      pinned.insert(operand.get());
}

Value Widener::widened(Value term, Operation *user) {
  if (!isNarrowTerm(term))
    return term;
  if (std::optional<double> number = TermEditor::valueOf(term))
    return editor.constant(*number);
  Value before = unrounded.lookup(term);
  if (before && !matrixProducts.contains(user))
    return before;
  // Each value has one cast, so that later rules see what is the same.
  for (Operation *other : term.getUsers())
    if (narrowSource(other) && other->isBeforeInBlock(user))
      return other->getResult(0);
  return editor.convert(term, wide);
}

void Widener::rewrite(Operation *op) {
  Value result = op->getResult(0);
  editor.workOn(op);
  if (Value source = narrowSource(op)) {
    if (Value before = unrounded.lookup(source))
      result.replaceUsesWithIf(before, [&](OpOperand &use) {
        if (matrixProducts.contains(use.getOwner()))
          return false;
        editor.credit(use.getOwner());
        return true;
      });
    return;
  }
  if (isa<CastOp>(op)) {
    if (isNarrowTerm(result) && !rounded.contains(result))
      unrounded[result] = op->getOperand(0);
    return;
  }

  bool hasUnrounded = llvm::any_of(
      op->getOperands(), [&](Value term) { return unrounded.contains(term); });
  // A sum is in f32 in any case, and only then can its parts be stored.
  bool gains = isNarrowTerm(result) &&
               (isa<SumReduceOp>(op) ||
                (op->hasTrait<Pointwise>() && !isExact(op) &&
                 !pinned.contains(result) && !isCall(op, Function::Bitcast)));
  if (!hasUnrounded && !gains)
    return;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value term) { return widened(term, op); });
  if (!isNarrowTerm(result))
    return result.replaceAllUsesWith(
        editor.remake(op, operands, elementType(result)));
  Value before = editor.remake(op, operands, wide);
  made.insert(before.getDefiningOp());
  Value after = editor.convert(before, elementType(result));
  if (!rounded.contains(result))
    unrounded[after] = before;
  result.replaceAllUsesWith(after);
}

WidenedOps luminal::keepExcessPrecision(RegionOp region) {
  return Widener(region).run();
}
