// The syntax of the ops in Leftovers.td. Those that have a parser of their own
// print in the generic form, behind a keyword.

#include "LeftoverOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::luminal;

#include "Luminal/Conversion/Leftovers/stablehlo.cpp.inc"
#include "Luminal/Conversion/Leftovers/tm_tensor.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Luminal/Conversion/Leftovers/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "Luminal/Conversion/Leftovers/Ops.cpp.inc"

// Unknown ops parse, so that the importer can refuse them by name.
void stablehlo::StableHloDialect::initialize() {
  addAttributes<ScatterDimsAttr>();
  addOperations<BarrierOp, CaseOp, DotGeneralOp, ReduceOp, ReturnOp, ScatterOp,
                SelectAndScatterOp, SortOp, WhileOp>();
  allowUnknownOperations();
}

void tm_tensor::TmTensorDialect::initialize() {
  addOperations<AttentionOp, ScanOp, ScatterOp, SortOp, YieldOp>();
  allowUnknownOperations();
}

using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;
using Arguments = SmallVector<OpAsmParser::Argument>;

static void printGeneric(OpAsmPrinter &printer, Operation *op) {
  printer << " generic";
  printer.printGenericOp(op, /*printOpName=*/false);
}

static OptionalParseResult parseGeneric(OpAsmParser &parser,
                                        OperationState &state) {
  if (parser.parseOptionalKeyword("generic"))
    return std::nullopt;
  return parser.parseGenericOperationAfterOpName(state);
}

/// `: type, ...`, the types of both `operands` and the results.
static ParseResult parseSharedTypes(OpAsmParser &parser, OperationState &state,
                                    const Operands &operands) {
  return failure(parser.parseOptionalColonTypeList(state.types) ||
                 parser.resolveOperands(operands, state.types,
                                        parser.getNameLoc(), state.operands));
}

void stablehlo::BarrierOp::print(OpAsmPrinter &printer) {
  printGeneric(printer, *this);
}

ParseResult stablehlo::BarrierOp::parse(OpAsmParser &parser,
                                        OperationState &state) {
  if (OptionalParseResult done = parseGeneric(parser, state); done.has_value())
    return *done;
  Operands operands;
  return failure(parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseOperandList(operands) ||
                 parseSharedTypes(parser, state, operands));
}

void stablehlo::WhileOp::print(OpAsmPrinter &printer) {
  printGeneric(printer, *this);
}

/// `(%a = %x, ...) : type, ... cond {...} do {...}`
ParseResult stablehlo::WhileOp::parse(OpAsmParser &parser,
                                      OperationState &state) {
  if (OptionalParseResult done = parseGeneric(parser, state); done.has_value())
    return *done;
  Arguments arguments;
  Operands operands;
  if (parser.parseAssignmentList(arguments, operands) ||
      parseSharedTypes(parser, state, operands))
    return failure();
  for (auto [argument, type] : llvm::zip_equal(arguments, state.types))
    argument.type = type;
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), arguments) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void stablehlo::ReduceOp::print(OpAsmPrinter &printer) {
  printGeneric(printer, *this);
}

/// `(%x init: %i), ... across dimensions = [...] : type reducer(%a, %b) ... {}`
ParseResult stablehlo::ReduceOp::parse(OpAsmParser &parser,
                                       OperationState &state) {
  if (OptionalParseResult done = parseGeneric(parser, state); done.has_value())
    return *done;
  Operands operands, initials;
  auto parsePair = [&] {
    return failure(
        parser.parseLParen() || parser.parseOperand(operands.emplace_back()) ||
        parser.parseKeyword("init") || parser.parseColon() ||
        parser.parseOperand(initials.emplace_back()) || parser.parseRParen());
  };
  DenseI64ArrayAttr dimensions;
  FunctionType type;
  if (parser.parseCommaSeparatedList(parsePair) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") ||
      parser.parseEqual() ||
      parser.parseCustomAttributeWithFallback(dimensions) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type) || parser.parseKeyword("reducer"))
    return failure();
  state.addAttribute(getDimensionsAttrName(state.name), dimensions);
  state.addTypes(type.getResults());

  Arguments arguments, seconds;
  while (arguments.size() < operands.size())
    if (parser.parseLParen() ||
        parser.parseArgument(arguments.emplace_back(), /*allowType=*/true) ||
        parser.parseComma() ||
        parser.parseArgument(seconds.emplace_back(), /*allowType=*/true) ||
        parser.parseRParen())
      return failure();
  operands.append(initials);
  arguments.append(seconds);
  return failure(parser.resolveOperands(operands, type.getInputs(),
                                        parser.getNameLoc(), state.operands) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void stablehlo::DotGeneralOp::print(OpAsmPrinter &printer) {
  printGeneric(printer, *this);
}

/// `%a, %b, batching_dims = [...] x [...], contracting_dims = [...] x [...],
/// precision = [...], algorithm = <name = value, ...> : type`
ParseResult stablehlo::DotGeneralOp::parse(OpAsmParser &parser,
                                           OperationState &state) {
  if (OptionalParseResult done = parseGeneric(parser, state); done.has_value())
    return *done;
  DenseI64ArrayAttr none = parser.getBuilder().getDenseI64ArrayAttr({});
  std::array<DenseI64ArrayAttr, 2> batching = {none, none},
                                   contracting = batching;
  NamedAttrList algorithm;
  auto parseSides = [&](std::array<DenseI64ArrayAttr, 2> &sides) {
    return failure(parser.parseCustomAttributeWithFallback(sides[0]) ||
                   parser.parseKeyword("x") ||
                   parser.parseCustomAttributeWithFallback(sides[1]));
  };
  auto parseField = [&] {
    StringRef name;
    Attribute value;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseAttribute(value))
      return failure();
    algorithm.set(name, value);
    return success();
  };
  auto parseClause = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    if (name == "batching_dims" || name == "contracting_dims")
      return parseSides(name == "batching_dims" ? batching : contracting);
    if (name == "precision")
      return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return parser.parseKeyword(&name);
      });
    if (name == "algorithm")
      return parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                            parseField);
    return parser.emitError(parser.getCurrentLocation(), "unknown clause ")
           << name;
  };
  Operands operands(2);
  FunctionType type;
  if (parser.parseOperand(operands[0]) || parser.parseComma() ||
      parser.parseOperand(operands[1]) || parser.parseComma() ||
      parser.parseCommaSeparatedList(parseClause) ||
      parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  state.addAttribute(getLhsBatchingAttrName(state.name), batching[0]);
  state.addAttribute(getRhsBatchingAttrName(state.name), batching[1]);
  state.addAttribute(getLhsContractingAttrName(state.name), contracting[0]);
  state.addAttribute(getRhsContractingAttrName(state.name), contracting[1]);
  state.addAttribute(getAlgorithmAttrName(state.name),
                     algorithm.getDictionary(parser.getContext()));
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                                state.operands);
}
