// The dialect, its generated ops, and their custom syntax.

#include "Luminal/Dialect/Ops.h"

#include "AxisSyntax.h"

#include "mlir/Interfaces/FoldInterfaces.h"

using namespace mlir;
using namespace mlir::luminal;

#include "Luminal/Dialect/Dialect.cpp.inc"
#include "Luminal/Dialect/Enums.cpp.inc"

/// One type if the operands and the result share it, else a function type.
static void printSignature(OpAsmPrinter &printer, Operation *, TypeRange inputs,
                           Type result) {
  if (llvm::all_of(inputs, [&](Type type) { return type == result; }))
    printer << result;
  else
    printer.printFunctionalType(inputs, TypeRange(result));
}

static ParseResult parseSignature(OpAsmParser &parser, size_t count,
                                  SmallVectorImpl<Type> &inputs, Type &result) {
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  auto function = dyn_cast<FunctionType>(result);
  if (!function) {
    inputs.assign(count, result);
    return success();
  }
  if (function.getNumInputs() != count || function.getNumResults() != 1)
    return parser.emitError(start, "expected ")
           << count << " operand types and one result type";
  llvm::append_range(inputs, function.getInputs());
  result = function.getResult(0);
  return success();
}

static void printUnarySignature(OpAsmPrinter &printer, Operation *op,
                                Type input, Type result) {
  printSignature(printer, op, TypeRange(input), result);
}

static ParseResult parseUnarySignature(OpAsmParser &parser, Type &input,
                                       Type &result) {
  SmallVector<Type> inputs;
  if (parseSignature(parser, 1, inputs, result))
    return failure();
  input = inputs[0];
  return success();
}

static void printBinarySignature(OpAsmPrinter &printer, Operation *op, Type lhs,
                                 Type rhs, Type result) {
  printSignature(printer, op, op->getOperandTypes(), result);
}

static ParseResult parseBinarySignature(OpAsmParser &parser, Type &lhs,
                                        Type &rhs, Type &result) {
  SmallVector<Type> inputs;
  if (parseSignature(parser, 2, inputs, result))
    return failure();
  lhs = inputs[0];
  rhs = inputs[1];
  return success();
}

static void printVariadicSignature(OpAsmPrinter &printer, Operation *op,
                                   OperandRange, TypeRange inputs,
                                   Type result) {
  printSignature(printer, op, inputs, result);
}

static ParseResult
parseVariadicSignature(OpAsmParser &parser,
                       ArrayRef<OpAsmParser::UnresolvedOperand> operands,
                       SmallVectorImpl<Type> &inputs, Type &result) {
  return parseSignature(parser, operands.size(), inputs, result);
}

static void printConstantType(OpAsmPrinter &, Operation *, TypedAttr, Type) {}

static ParseResult parseConstantType(OpAsmParser &, TypedAttr value,
                                     Type &type) {
  type = constantType(value);
  return success();
}

/// Never as an alias: `%x #map` would be read as a result number of `%x`.
static void printInlineMap(OpAsmPrinter &printer, Operation *,
                           AffineMapAttr map) {
  printer.getStream() << "affine_map<" << map.getValue() << ">";
}

static ParseResult parseInlineMap(OpAsmParser &parser, AffineMapAttr &map) {
  return parser.parseAttribute(map);
}

#define GET_OP_CLASSES
#include "Luminal/Dialect/Ops.cpp.inc"

namespace {
/// A constant in an e-graph is an e-node, which folding must not hoist out.
struct FoldInterface : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;
  bool shouldMaterializeInto(Region *region) const override {
    return isa<EGraphOp>(region->getParentOp());
  }
};
} // namespace

void LuminalDialect::initialize() {
  addInterfaces<FoldInterface>();
  registerAttributesAndTypes();
  addOperations<
#define GET_OP_LIST
#include "Luminal/Dialect/Ops.cpp.inc"
      >();
}

void LuminalDialect::stampVersion(Operation *module) {
  module->setAttr(kVersionAttr, Builder(module).getI64IntegerAttr(kVersion));
}

LogicalResult LuminalDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute attr) {
  auto version = dyn_cast<IntegerAttr>(attr.getValue());
  if (attr.getName() != kVersionAttr ||
      (version && version.getValue() == kVersion))
    return success();
  return emitError(op->getLoc(), "this IR has version ")
         << attr.getValue() << ", and this release reads version " << kVersion;
}

Operation *LuminalDialect::materializeConstant(OpBuilder &builder,
                                               Attribute value, Type type,
                                               Location loc) {
  auto typed = dyn_cast<TypedAttr>(value);
  if (!typed || constantType(typed) != type)
    return nullptr;
  return ConstantOp::create(builder, loc, typed);
}
