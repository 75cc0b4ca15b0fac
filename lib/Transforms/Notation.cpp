#include "Luminal/Transforms/Notation.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::luminal;
using Binding = Phrase::Binding;

template <typename T>
static std::string toText(const T &value) {
  std::string text;
  llvm::raw_string_ostream(text) << value;
  return text;
}

static std::string bracketed(const Phrase &phrase, bool needed) {
  return needed ? "(" + phrase.text + ")" : phrase.text;
}

static Phrase infix(ArrayRef<Phrase> sides, StringRef sign, Binding binding) {
  return {llvm::join_items(' ', bracketed(sides[0], sides[0].binding < binding),
                           sign,
                           bracketed(sides[1], sides[1].binding <= binding)),
          binding};
}

static std::string applied(const Twine &function, ArrayRef<Phrase> operands) {
  auto texts = llvm::map_range(
      operands, [](const Phrase &phrase) { return StringRef(phrase.text); });
  return (function + "(" + llvm::join(texts, ", ") + ")").str();
}

static Phrase spellCall(CallOp call, ArrayRef<Phrase> operands) {
  switch (call.getCallee()) {
  case Function::Sub:
    return infix(operands, "-", Binding::Sum);
  case Function::Div:
    return infix(operands, "/", Binding::Product);
  case Function::Equal:
    return infix(operands, "==", Binding::Comparison);
  case Function::LessEqual:
    return infix(operands, "<=", Binding::Comparison);
  default:
    return {applied(stringifyFunction(call.getCallee()), operands)};
  }
}

static std::string spellNumber(TypedAttr number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return toText(llvm::format("%.4g", real.getValueAsDouble()));
  if (auto whole = dyn_cast<IntegerAttr>(number))
    return llvm::toString(whole.getValue(), 10,
                          !whole.getType().isUnsignedInteger() &&
                              !whole.getType().isInteger(1));
  return "constant";
}

Notation::Notation(ArrayRef<unsigned> axes) : order(llvm::to_vector(axes)) {
  llvm::sort(*order);
}

std::string Notation::nameOf(unsigned axis) {
  if (!order)
    return axisName(axis);
  if (!llvm::is_contained(*order, axis))
    order->push_back(axis);
  return axisName(llvm::find(*order, axis) - order->begin());
}

/// MLIR's own text, with each `d0` and `s0` replaced.
std::string Notation::spell(AffineExpr index, ArrayRef<Phrase> symbols) {
  std::string printed = toText(index), text;
  for (StringRef rest = printed; !rest.empty();) {
    char letter = rest.front();
    rest = rest.drop_front();
    unsigned number = 0;
    if ((letter != 'd' && letter != 's') || rest.consumeInteger(10, number))
      text += letter;
    else if (letter == 'd')
      text += nameOf(number);
    else
      text +=
          bracketed(symbols[number], symbols[number].binding != Binding::Atom &&
                                         !isa<AffineSymbolExpr>(index));
  }
  return text;
}

std::string Notation::spell(AffineMap map, ArrayRef<Phrase> symbols) {
  auto indices = llvm::map_to_vector(
      map.getResults(), [&](AffineExpr each) { return spell(each, symbols); });
  return "[" + llvm::join(indices, ", ") + "]";
}

std::string Notation::spell(TileAttr tile) {
  SmallVector<std::string> digits;
  for (ArrayRef<TileDigit> rest = tile.getLoops(); !rest.empty();) {
    Digit first = rest.front().digit;
    bool isWhole = rest.size() >= kDigits;
    for (unsigned level = 0; isWhole && level < kDigits; ++level)
      isWhole = rest[level].digit == Digit{first.axis, level};
    digits.push_back(nameOf(first.axis) +
                     (isWhole ? "" : "." + std::to_string(first.level)));
    rest = rest.drop_front(isWhole ? kDigits : 1);
  }
  return "[" + llvm::join(digits, ", ") + "]";
}

Phrase Notation::spellArgument(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return {argument ? "arg" + std::to_string(argument.getArgNumber())
                   : "tensor"};
}

Phrase Notation::spell(Operation *op, ArrayRef<Phrase> operands) {
  auto accumulated = [&](const Twine &name, TileAttr over) -> Phrase {
    std::string text = applied(name + (over ? spell(over) : ""), operands[0]);
    if (operands.size() == 1)
      return {text};
    return {applied(text + " repair", operands.drop_front()),
            Binding::Comparison};
  };
  return TypeSwitch<Operation *, Phrase>(op)
      .Case([&](AddOp) { return infix(operands, "+", Binding::Sum); })
      .Case([&](MulOp) { return infix(operands, "*", Binding::Product); })
      .Case(
          [&](LessThanOp) { return infix(operands, "<", Binding::Comparison); })
      .Case([&](CallOp call) { return spellCall(call, operands); })
      .Case([&](CastOp cast) {
        return Phrase{applied(toText(elementType(cast)), operands)};
      })
      .Case([&](ConstantOp constant) {
        return Phrase{spellNumber(constant.getValue())};
      })
      .Case([&](LoadOp load) {
        return Phrase{operands[0].text +
                      spell(load.getSubscripts(), operands.drop_front())};
      })
      .Case([&](IndexOp index) {
        AffineExpr value = index.getSubscripts().getResult(0);
        return Phrase{spell(value, {}), isa<AffineBinaryOpExpr>(value)
                                            ? Binding::Sum
                                            : Binding::Atom};
      })
      .Case([&](ReindexOp view) {
        std::string from = spell(view.getReplaced(), {});
        return Phrase{"view(" + operands[0].text + ", " + from + " as " +
                      spell(view.getSubscripts(), operands.drop_front()) + ")"};
      })
      .Case([&](SumReduceOp sum) {
        return accumulated("sum", sum.getOverAttr());
      })
      .Case([&](MaxReduceOp max) {
        return accumulated("max", max.getOverAttr());
      })
      .Case([&](ScanOp scan) {
        return accumulated("scan_" + stringifyScanKind(scan.getKind()),
                           scan.getOver());
      })
      .Case([&](PreviousOp previous) {
        return accumulated("previous", previous.getOver());
      })
      .Case([&](StretchOp stretch) {
        return Phrase{(stretch.getRunning() ? "running_stretch" : "stretch") +
                      spell(stretch.getOver())};
      })
      .Case([&](ContiguousOp store) {
        std::optional<Memory> memory = store.getMemory();
        return Phrase{applied(memory ? stringifyMemory(*memory) : "contiguous",
                              operands)};
      })
      .Default([&](Operation *) {
        return Phrase{applied(op->getName().stripDialect(), operands)};
      });
}
