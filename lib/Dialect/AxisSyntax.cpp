// The types, attributes and subscripts that name axes.

#include "AxisSyntax.h"

#include "Luminal/Dialect/Ops.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;

#define GET_ATTRDEF_CLASSES
#include "Luminal/Dialect/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Luminal/Dialect/Types.cpp.inc"

void LuminalDialect::registerAttributesAndTypes() {
  addAttributes<TileAttr, AxesAttr>();
  addTypes<TermType>();
}

std::string luminal::axisName(unsigned axis) {
  constexpr StringLiteral letters = "ijklmnpqrtuvw";
  return axis < letters.size() ? std::string(1, letters[axis])
                               : "a" + std::to_string(axis);
}

static constexpr std::array<StringLiteral, 9> kMappingNames = {
    "serial",    "cores",     "unrolled", "lanes", "threads_x",
    "threads_y", "threads_z", "dealt",    "matrix"};

/// Parses `j` or `j.1`. A bare axis has no level.
static ParseResult parseDigit(AsmParser &parser, unsigned &axis,
                              std::optional<unsigned> &level) {
  SMLoc start = parser.getCurrentLocation();
  StringRef word;
  if (parser.parseKeyword(&word))
    return failure();
  auto [name, suffix] = word.split('.');
  for (axis = 0; axis < kMaxAxes && axisName(axis) != name;)
    ++axis;
  if (axis == kMaxAxes)
    return parser.emitError(start, "unknown axis '") << name << "'";
  level.reset();
  if (name == word)
    return success();
  unsigned number = 0;
  if (suffix.getAsInteger(10, number) || number >= kDigits)
    return parser.emitError(start, "an axis has ") << kDigits << " digits";
  level = number;
  return success();
}

void TermType::print(AsmPrinter &printer) const {
  printer << '<' << getElementType();
  for (unsigned axis : getDigits().axes()) {
    printer << ", " << axisName(axis);
    if (unsigned depth = getDigits().depth(axis); depth < kDigits)
      printer << '.' << depth - 1;
  }
  printer << '>';
}

Type TermType::parse(AsmParser &parser) {
  Type element;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseType(element))
    return {};
  if (!isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element) &&
      !element.isSignlessInteger(1) &&
      (element.isSignedInteger() ||
       llvm::none_of(std::array{8, 16, 32, 64},
                     [&](int width) { return element.isInteger(width); }))) {
    parser.emitError(start, "a term cannot hold ") << element;
    return {};
  }
  DigitSet digits;
  while (succeeded(parser.parseOptionalComma())) {
    unsigned axis = 0;
    std::optional<unsigned> level;
    if (parseDigit(parser, axis, level))
      return {};
    digits |= DigitSet::of(axis, 0, level ? *level + 1 : kDigits);
  }
  return parser.parseGreater() ? Type() : TermType::get(element, digits);
}

DigitSet TileAttr::getDigits() const {
  DigitSet digits;
  for (TileDigit loop : getLoops())
    digits.insert(loop.digit);
  return digits;
}

void TileAttr::print(AsmPrinter &printer) const {
  printer << '[';
  llvm::ListSeparator comma;
  for (ArrayRef<TileDigit> rest = getLoops(); !rest.empty();) {
    auto [digit, mapping] = rest.front();
    printer << StringRef(comma) << axisName(digit.axis);
    if (rest.take_front(kDigits) ==
        serialTile(getContext(), digit.axis).getLoops()) {
      rest = rest.drop_front(kDigits);
      continue;
    }
    printer << '.' << digit.level;
    if (mapping != Mapping::Serial)
      printer << ' ' << kMappingNames[static_cast<size_t>(mapping)];
    rest = rest.drop_front();
  }
  printer << ']';
}

Attribute TileAttr::parse(AsmParser &parser, Type) {
  SmallVector<TileDigit> loops;
  auto parseOne = [&]() -> ParseResult {
    unsigned axis = 0;
    std::optional<unsigned> level;
    if (parseDigit(parser, axis, level))
      return failure();
    if (!level) {
      llvm::append_range(loops,
                         serialTile(parser.getContext(), axis).getLoops());
      return success();
    }
    loops.push_back({{axis, *level}});
    for (auto [i, name] : llvm::enumerate(kMappingNames))
      if (succeeded(parser.parseOptionalKeyword(name)))
        loops.back().mapping = static_cast<Mapping>(i);
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return {};
  return TileAttr::get(parser.getContext(), loops);
}

void AxesAttr::print(AsmPrinter &printer) const {
  printer << '(';
  llvm::ListSeparator comma;
  for (auto [i, axis] : llvm::enumerate(getAxes())) {
    printer << StringRef(comma) << axisName(i) << " = "
            << (axis.dynamic ? "? <= " : "") << axis.extent;
    if (axis.dynamic)
      printer << " from " << axis.sizeArgument;
    if (axis.stride(0) == 1)
      continue;
    printer << " by [";
    llvm::interleaveComma(axis.sizes, printer);
    printer << ']';
  }
  printer << ')';
}

static ParseResult parseAxis(AsmParser &parser, unsigned position, Axis &axis) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  SMLoc start = parser.getCurrentLocation();
  if (position >= kMaxAxes)
    return parser.emitError(start, "more than ") << kMaxAxes << " axes";
  if (parser.parseKeyword(axisName(position)) || parser.parseEqual())
    return failure();
  axis.dynamic = succeeded(parser.parseOptionalQuestion());
  if ((axis.dynamic && (parser.parseLess() || parser.parseEqual())) ||
      parser.parseInteger(axis.extent))
    return failure();
  if (axis.dynamic && succeeded(parser.parseOptionalKeyword("from")) &&
      parser.parseInteger(axis.sizeArgument))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("by"))) {
    for (auto [i, size] : llvm::enumerate(axis.sizes))
      if ((i ? parser.parseComma() : parser.parseLSquare()) ||
          parser.parseInteger(size))
        return failure();
    if (parser.parseRSquare())
      return failure();
  }
  double product = 1;
  for (int64_t size : axis.sizes)
    product *= size < 1 ? INFINITY : static_cast<double>(size);
  if (axis.extent < 1 || axis.extent > kLargest || product > kLargest)
    return parser.emitError(start, "extents and sizes lie from 1 to 2^40");
  return success();
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  SmallVector<Axis> axes;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
        unsigned position = axes.size();
        return parseAxis(parser, position, axes.emplace_back());
      }))
    return {};
  return AxesAttr::get(parser.getContext(), axes);
}

static void printIndex(raw_ostream &os, AffineExpr expr, bool nested) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    os << axisName(dim.getPosition());
    return;
  }
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary) {
    os << expr;
    return;
  }
  bool isSum = expr.getKind() == AffineExprKind::Add;
  os << (nested ? "(" : "");
  printIndex(os, binary.getLHS(), !isSum);
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (isSum && constant && constant.getValue() < 0) {
    os << " - " << -constant.getValue();
  } else {
    os << (isSum                                        ? " + "
           : expr.getKind() == AffineExprKind::Mul      ? " * "
           : expr.getKind() == AffineExprKind::Mod      ? " mod "
           : expr.getKind() == AffineExprKind::FloorDiv ? " floordiv "
                                                        : " ceildiv ");
    printIndex(os, binary.getRHS(), !isSum);
  }
  os << (nested ? ")" : "");
}

void luminal::printSubscripts(OpAsmPrinter &printer, Operation *,
                              AffineMapAttr map) {
  printer << '[';
  llvm::interleaveComma(map.getValue().getResults(), printer, [&](auto expr) {
    printIndex(printer.getStream(), expr, false);
  });
  printer << ']';
}

ParseResult luminal::parseSubscripts(OpAsmParser &parser, AffineMapAttr &map) {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names;
    names.reserve(size_t{2} * kMaxAxes);
    for (unsigned i = 0; i < 2 * kMaxAxes; ++i)
      names.push_back(i < kMaxAxes ? axisName(i)
                                   : "s" + std::to_string(i - kMaxAxes));
    return names;
  }();
  MLIRContext *context = parser.getContext();
  SmallVector<std::pair<StringRef, AffineExpr>> known;
  for (auto [i, name] : llvm::enumerate(kNames))
    known.emplace_back(name, i < kMaxAxes
                                 ? getAffineDimExpr(i, context)
                                 : getAffineSymbolExpr(i - kMaxAxes, context));
  SmallVector<AffineExpr> subscripts;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseAffineExpr(known, subscripts.emplace_back());
      }))
    return failure();
  map = AffineMapAttr::get(subscriptMap(subscripts, context));
  return success();
}
