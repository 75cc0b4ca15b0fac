// Cheaper spellings of the f32 functions in a program on 16-bit data. They move
// a value by far less than one rounding to 16 bits does.

#include "Precision.h"
#include "SumAlgebra.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;

static bool isF32Term(Value value) {
  return isa<TermType>(value.getType()) && elementType(value).isF32();
}

/// Whether `factor` moves nothing that matters out of the range of f32.
static bool isModerate(double factor) {
  return std::abs(factor) >= 0x1p-20 && std::abs(factor) <= 0x1p20;
}

//===----------------------------------------------------------------------===//
// use-reciprocal
//===----------------------------------------------------------------------===//

/// (tanh(x) + 1) * factor, which does not cancel where x is negative.
static Value tanhPlusOne(TermEditor &editor, Value x, double factor = 1) {
  Value power =
      editor.call(Function::Exp, editor.make<MulOp>(x, editor.constant(-2)));
  Value half =
      editor.make<RecipOp>(editor.make<AddOp>(power, editor.constant(1)));
  return factor == 0.5 ? half
                       : editor.make<MulOp>(half, editor.constant(2 * factor));
}

/// The users of `term` that are an `Op` with `number` as the other operand.
template <typename Op>
static SmallVector<Value> combinedWith(Value term, double number) {
  SmallVector<Value> found;
  for (Operation *user : term.getUsers())
    if (isa<Op>(user) && llvm::any_of(user->getOperands(), [&](Value other) {
          return TermEditor::valueOf(other) == number;
        }))
      found.push_back(user->getResult(0));
  return found;
}

/// Both sides of the border are within 2^-13 of tanh(x), relatively.
static Value coarseTanh(TermEditor &editor, Value x) {
  Value isSmall = editor.make<LessThanOp>(editor.call(Function::Abs, x),
                                          editor.constant(0x1p-7));
  Value far = editor.make<AddOp>(tanhPlusOne(editor, x), editor.constant(-1));
  return editor.call(Function::Select, {isSmall, x, far});
}

void luminal::useReciprocals(RegionOp region, const WidenedOps &widened) {
  TermEditor editor(region, kUseReciprocal);
  auto isCoarseTanh = [&](Operation *op) {
    return isCall(op, Function::Tanh) && widened.contains(op);
  };
  // a * recip(a) may not be 1, so no difference may see it before it is
  // rounded.
  DenseSet<Operation *> coarse;
  auto hidesLastBits = [&](Operation *user) {
    return isCoarseTanh(user) ||
           (isa<CastOp>(user) && isNarrow(elementType(user->getResult(0)))) ||
           ((isa<MulOp>(user) || isCall(user, Function::Neg)) &&
            coarse.contains(user));
  };
  for (Operation *op : llvm::reverse(editor.ops()))
    if (isF32Term(op->getResult(0)) &&
        llvm::all_of(op->getUsers(), hidesLastBits))
      coarse.insert(op);

  auto rewrite = [&](Operation *op) -> Value {
    ValueRange in = op->getOperands();
    if (isCall(op, Function::Div) && coarse.contains(op)) {
      if (std::optional<double> divisor = TermEditor::valueOf(in[1]))
        return isModerate(*divisor)
                   ? editor.make<MulOp>(in[0], editor.constant(1 / *divisor))
                   : Value();
      Value inverse = editor.make<RecipOp>(in[1]);
      return TermEditor::valueOf(in[0]) == 1
                 ? inverse
                 : editor.make<MulOp>(in[0], inverse);
    }
    if (!isCoarseTanh(op))
      return {};
    for (Value sum : combinedWith<AddOp>(op->getResult(0), 1)) {
      for (Value half : combinedWith<MulOp>(sum, 0.5))
        half.replaceAllUsesWith(tanhPlusOne(editor, in[0], 0.5));
      sum.replaceAllUsesWith(tanhPlusOne(editor, in[0]));
    }
    return coarseTanh(editor, in[0]);
  };
  for (Operation *op : editor.ops()) {
    editor.workOn(op);
    if (Value lean = rewrite(op))
      op->getResult(0).replaceAllUsesWith(lean);
  }
}

//===----------------------------------------------------------------------===//
// fold-scales
//===----------------------------------------------------------------------===//

namespace {
struct Scaled {
  Value term;
  double factor = 1;
};
} // namespace

/// The position of the operand that `op` multiplies or divides by a constant,
/// and the factor.
static std::optional<std::pair<unsigned, double>> scalingOf(Operation *op) {
  bool divides = isCall(op, Function::Div);
  if (!divides && !isa<MulOp>(op))
    return std::nullopt;
  for (unsigned side = 0; side < (divides ? 1 : 2); ++side)
    if (auto number = TermEditor::valueOf(op->getOperand(1 - side));
        number && isModerate(*number) && isF32Term(op->getOperand(side)))
      return std::pair(side, divides ? 1 / *number : *number);
  return std::nullopt;
}

/// The operand from which `op` chooses, if all that it may choose instead is
/// the same at any positive scale.
static std::optional<unsigned> chosenOperand(Operation *op) {
  if (isa<MaxReduceOp>(op))
    return 0;
  if (!isCall(op, Function::Select))
    return std::nullopt;
  for (unsigned branch : {1, 2})
    if (auto fill = TermEditor::valueOf(op->getOperand(3 - branch));
        fill && std::isinf(*fill))
      return branch;
  return std::nullopt;
}

/// max(x * c) = max(x) * c and the like, which hold in every bit.
static Value scaleLast(TermEditor &editor, Operation *op,
                       SmallVector<Value> operands, unsigned chosen) {
  Operation *scaling = operands[chosen].getDefiningOp();
  auto found = scalingOf(scaling);
  if (!found || found->second < 0)
    return editor.remake(op, operands, elementType(op->getResult(0)));
  operands[chosen] = scaling->getOperand(found->first);
  Value inner = scaleLast(editor, op, operands, chosen);
  Value number = scaling->getOperand(1 - found->first);
  return isa<MulOp>(scaling) ? editor.make<MulOp>(inner, number)
                             : editor.call(Function::Div, {inner, number});
}

/// `term` without the constants that scale all of it.
static Scaled unscaled(TermEditor &editor, Value term, bool opensDifference) {
  Scaled scaled{term};
  while (true) {
    Operation *op = scaled.term.getDefiningOp();
    Scaled below;
    if (auto found = scalingOf(op)) {
      below = {op->getOperand(found->first), found->second};
    } else if (isCall(op, Function::Neg)) {
      below = {op->getOperand(0), -1};
    } else if (opensDifference && isCall(op, Function::Sub)) {
      Scaled lhs = unscaled(editor, op->getOperand(0), false),
             rhs = unscaled(editor, op->getOperand(1), false);
      if (lhs.factor == rhs.factor && lhs.factor != 1)
        below = {editor.call(Function::Sub, {lhs.term, rhs.term}), lhs.factor};
      opensDifference = false;
    }
    if (!below.term || !isModerate(scaled.factor * below.factor))
      return scaled;
    scaled = {below.term, scaled.factor * below.factor};
  }
}

void luminal::foldScales(RegionOp region) {
  TermEditor editor(region, kFoldScales);
  DenseSet<Operation *> onNarrowData;
  for (Operation *op : editor.ops())
    if (narrowSource(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
          return onNarrowData.contains(operand.getDefiningOp());
        }))
      onNarrowData.insert(op);

  for (Operation *op : editor.ops()) {
    Value result = op->getResult(0);
    if (!onNarrowData.contains(op) || !isF32Term(result))
      continue;
    editor.workOn(op);
    if (std::optional<unsigned> chosen = chosenOperand(op)) {
      if (scalingOf(op->getOperand(*chosen).getDefiningOp()))
        result.replaceAllUsesWith(
            scaleLast(editor, op, op->getOperands(), *chosen));
    } else if (isCall(op, Function::Exp) || isa<Exp2Op>(op)) {
      auto [term, factor] = unscaled(editor, op->getOperand(0), true);
      factor *= isa<Exp2Op>(op) ? 1 : std::numbers::log2e;
      if (static_cast<float>(factor) != 1)
        term = editor.make<MulOp>(term, editor.constant(factor));
      result.replaceAllUsesWith(editor.make<Exp2Op>(term));
    }
  }
}
