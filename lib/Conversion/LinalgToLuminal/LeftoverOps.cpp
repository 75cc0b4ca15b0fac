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
  addOperations<BarrierOp, CaseOp, ReduceOp, ReturnOp, ScatterOp,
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
