// Running ops and regions, within the limits.

#include "Importer.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::importing;

Type importing::convertElementType(Type type) {
  Type element = isa<TensorType>(type) ? getElementTypeOrSelf(type) : type;
  if (element.isIndex())
    return IntegerType::get(type.getContext(), 64);
  if (isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(element) ||
      element.isSignlessInteger(1))
    return element;
  auto integer = dyn_cast<IntegerType>(element);
  if (!integer || !llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()))
    return nullptr;
  return integer.isSigned()
             ? IntegerType::get(type.getContext(), integer.getWidth())
             : element;
}

bool importing::isScalar(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return !tensor || (tensor.hasRank() && tensor.getRank() == 0);
}

LogicalResult importing::checkType(Type type, Location loc,
                                   const Twine &subject) {
  auto report = [&](StringRef problem) {
    return emitError(loc) << "cannot convert " << subject << ": " << type << " "
                          << problem;
  };
  if (!convertElementType(type))
    return report("is not a supported type");
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return success();
  if (tensor.getEncoding())
    return report("has an encoding");
  SmallVector<int64_t> known(tensor.getShape());
  llvm::erase(known, ShapedType::kDynamic);
  return isSupportedShape(known) ? success()
                                 : report("has more than 2^40 elements");
}

InFlightDiagnostic importing::refuse(Operation *op) {
  // Through the location, since printing the op could mean printing weights.
  return emitError(op->getLoc())
         << "cannot convert '" << op->getName() << "': ";
}

LogicalResult importing::refuseUnknown(Operation *op) {
  return refuse(op) << "the operation is not supported";
}

Importer::Importer(Block &block, Location loc, SymbolTable &symbols,
                   int64_t opLimit)
    : builder(block, loc), block(block), symbols(symbols), opsLeft(opLimit) {}

Arrays Importer::getAll(ValueRange range) const {
  return llvm::map_to_vector<2>(range, [&](Value value) { return get(value); });
}

Array Importer::getIndex(OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return get(value);
  return builder.iota({}, cast<IntegerAttr>(cast<Attribute>(index)).getInt());
}

FailureOr<SmallVector<int64_t>>
Importer::constants(Operation *op, ArrayRef<OpFoldResult> sizes,
                    StringRef what) {
  SmallVector<int64_t> result;
  for (OpFoldResult size : sizes) {
    std::optional<int64_t> value = getIndex(size).asInteger();
    if (!value)
      return refuse(op) << "it has a dynamic " << what;
    if (*value < -kMaxElements || *value > kMaxElements)
      return refuse(op) << "it has a " << what << " beyond 2^40";
    result.push_back(*value);
  }
  return result;
}

FailureOr<Array> Importer::parameter(Operation *op, StringAttr name,
                                     Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return refuse(op) << "the weight " << name << " is not a static tensor";
  tensor = tensor.clone(convertElementType(type));
  BlockArgument &argument = parameters[name];
  if (!argument)
    argument = block.addArgument(tensor, op->getLoc());
  if (argument.getType() != tensor)
    return refuse(op) << "the weight " << name << " is both "
                      << argument.getType() << " and " << tensor;
  return Array::of(argument);
}

FailureOr<Array> Importer::constant(Operation *op, Attribute value) {
  auto typed = dyn_cast<TypedAttr>(value);
  Type element = typed ? convertElementType(typed.getType()) : nullptr;
  if (!element)
    return refuse(op) << "its value has no supported type";
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return Array::splat({}, IntegerAttr::get(element, integer.getValue()));
  if (isa<FloatAttr>(value))
    return Array::splat({}, typed);
  if (auto dense = dyn_cast<DenseElementsAttr>(value))
    return builder.elements(dense.bitcast(element));
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return refuse(op) << "its elements are not dense";

  DenseResourceElementsHandle handle = resource.getRawHandle();
  auto name = StringAttr::get(op->getContext(), handle.getKey());
  ShapedType type = resource.getType();
  if (!handle.getBlob())
    return parameter(op, name, type);
  size_t bytes = type.getNumElements() *
                 llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  if (resource.getData().size() != bytes)
    return refuse(op) << "the resource " << name << " holds "
                      << resource.getData().size() << " bytes, and " << type
                      << " needs " << bytes;
  return builder.elements(
      DenseResourceElementsAttr::get(type.clone(element), handle));
}

Results Importer::dispatch(Operation *op) {
  if (isa_and_present<arith::ArithDialect>(op->getDialect()))
    return importArith(*this, op);
  if (isMathOp(op))
    return importMath(*this, op);
  if (isTensorOp(op))
    return importTensor(*this, op);
  if (isLinalgOp(op))
    return importLinalg(*this, op);
  if (isa_and_present<LuminalDialect>(op->getDialect()))
    return importNative(*this, op);
  if (!isStableHloOp(op) && !isTmTensorOp(op))
    return importControlFlow(*this, op);
  if (loops)
    return refuse(op) << "it is inside the body of a loop nest";
  return isStableHloOp(op) ? importStableHlo(*this, op)
                           : importTmTensor(*this, op);
}

LogicalResult Importer::countStep(Operation *op) {
  if (--opsLeft >= 0)
    return success();
  return refuse(op) << "inlining and unrolling add more than the limit of "
                    << kMaxAddedOps << " operations";
}

LogicalResult Importer::checkOp(Operation *op) {
  for (Type type : op->getResultTypes())
    if (failed(checkType(type, op->getLoc(),
                         "'" + op->getName().getStringRef() + "'")))
      return failure();

  // An array has room for a tensor's dimensions or for loops, not for both.
  if (llvm::all_of(op->getResultTypes(), isScalar))
    return success();
  Arrays operands = getAll(op->getOperands());
  for (auto [type, operand] :
       llvm::zip_equal(op->getOperandTypes(), operands)) {
    if (isScalar(type) && operand.rank() > 0)
      return refuse(op) << "it makes a tensor at each point of a loop nest";
    if (op->hasTrait<OpTrait::Elementwise>() && !isScalar(type) &&
        operand.shape() != commonShape(operands))
      return refuse(op) << "its operands' shapes differ";
  }
  return success();
}

LogicalResult Importer::bindAll(Operation *op, ValueRange values,
                                ArrayRef<Array> arrays) {
  if (values.size() != arrays.size())
    return refuse(op) << "it declares " << values.size() << " values for "
                      << arrays.size();
  for (auto [value, array] : llvm::zip_equal(values, arrays)) {
    auto tensor = dyn_cast<RankedTensorType>(value.getType());
    bool varies = loops && isScalar(value.getType());
    if (array.element() != convertElementType(value.getType()) ||
        (!varies && !isa<UnrankedTensorType>(value.getType()) &&
         failed(verifyCompatibleShape(
             tensor ? tensor.getShape() : ArrayRef<int64_t>(), array.shape()))))
      return refuse(op) << "it declares " << value.getType() << " for "
                        << array.type;
    bind(value, array);
  }
  return success();
}

LogicalResult Importer::run(Operation *op) {
  if (failed(countStep(op)) || failed(checkOp(op)))
    return failure();
  // What the body of a loop nest computes is credited to the nest.
  Location loc =
      loops ? builder.loc
            : NameLoc::get(op->getName().getIdentifier(), op->getLoc());
  llvm::SaveAndRestore credit(builder.loc, loc);
  Results results = dispatch(op);
  return failed(results) ? failure() : bindAll(op, op->getResults(), *results);
}

Results Importer::run(Region &region, ArrayRef<Array> arguments) {
  Operation *owner = region.getParentOp();
  if (!region.hasOneBlock())
    return refuse(owner) << "it has branches between blocks";
  llvm::SaveAndRestore nested(depth, depth + 1);
  if (depth > kMaxDepth)
    return refuse(owner) << "calls and regions nest deeper than the limit of "
                         << kMaxDepth;
  if (failed(countStep(owner)) ||
      failed(bindAll(owner, region.getArguments(), arguments)))
    return failure();
  Operation &terminator = region.front().back();
  if (!terminator.hasTrait<OpTrait::IsTerminator>() ||
      terminator.getNumSuccessors() > 0)
    return refuseUnknown(&terminator);
  for (Operation &op : region.front().without_terminator())
    if (failed(isOpTriviallyDead(&op) ? countStep(&op) : run(&op)))
      return failure();
  return getAll(terminator.getOperands());
}

Results Importer::call(Operation *caller, func::FuncOp callee,
                       ArrayRef<Array> arguments) {
  if (!callee || callee.isExternal())
    return refuse(caller) << "the function has no body";
  std::vector<const void *> key{callee.getOperation()};
  for (const Array &argument : arguments)
    key.insert(key.end(), {argument.type.getAsOpaquePointer(),
                           argument.constant.getAsOpaquePointer(),
                           argument.source.getAsOpaquePointer(),
                           argument.map.getAsOpaquePointer()});
  if (auto known = calls.find(key); known != calls.end())
    return Arrays(known->second);
  if (!running.insert(callee).second)
    return refuse(caller) << "@" << callee.getName() << " calls itself";
  Results results = run(callee.getBody(), arguments);
  running.erase(callee);
  if (succeeded(results))
    calls.emplace(std::move(key), *results);
  return results;
}
