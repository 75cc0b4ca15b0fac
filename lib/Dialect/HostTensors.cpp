#include "Luminal/Dialect/HostTensors.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::luminal;
using runtime::ElementType;

static std::optional<ElementType> toElementType(Type type) {
  if (type.isF16())
    return ElementType::F16;
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF32())
    return ElementType::F32;
  if (type.isF64())
    return ElementType::F64;
  auto integer = dyn_cast<IntegerType>(type);
  if (!integer || integer.isSigned())
    return std::nullopt;
  return runtime::parseElementType((integer.isUnsigned() ? "ui" : "i") +
                                   std::to_string(integer.getWidth()));
}

std::optional<runtime::TensorType> mlir::luminal::tryRuntimeType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return std::nullopt;
  std::optional<ElementType> element = toElementType(tensor.getElementType());
  if (!element)
    return std::nullopt;
  return runtime::TensorType{*element, tensor.getShape().vec()};
}

runtime::TensorType mlir::luminal::toRuntimeType(Type tensor) {
  return tryRuntimeType(tensor).value_or(runtime::TensorType());
}

static runtime::Result<runtime::Tensor>
fromBytes(const runtime::TensorType &type, ArrayRef<char> bytes) {
  if (!type.isValid() || bytes.size() != type.bytes())
    return runtime::Error{"it holds " + std::to_string(bytes.size()) +
                          " bytes, which is wrong for " + type.toString()};
  runtime::Tensor view = runtime::Tensor::borrow(type, bytes.data());
  if (llvm::isAddrAligned(llvm::Align(byteWidth(type.element)), bytes.data()))
    return view;
  return view.clone();
}

static runtime::Result<runtime::Tensor>
fromDense(const runtime::TensorType &type, DenseElementsAttr dense) {
  bool isMask = type.element == ElementType::I1;
  if (!isMask && !dense.isSplat())
    return fromBytes(type, dense.getRawData());
  runtime::Result<runtime::Tensor> tensor = runtime::Tensor::allocate(type);
  if (!tensor || tensor->bytes() == 0)
    return tensor;
  if (isMask) {
    llvm::copy(dense.getValues<bool>(), tensor->as<bool>().begin());
    return tensor;
  }
  size_t width = byteWidth(type.element), bytes = tensor->bytes();
  std::memcpy(tensor->data(), dense.getRawData().data(), width);
  for (size_t filled = width; filled < bytes; filled *= 2)
    std::memcpy(tensor->data() + filled, tensor->data(),
                std::min(filled, bytes - filled));
  return tensor;
}

static runtime::Result<runtime::Tensor>
fromAttribute(const runtime::TensorType &type, Attribute value) {
  if (auto dense = dyn_cast<DenseElementsAttr>(value))
    return fromDense(type, dense);
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return runtime::Error{"it is neither dense nor a dense_resource"};
  if (const AsmResourceBlob *blob = resource.getRawHandle().getBlob())
    return fromBytes(type, blob->getData());
  return runtime::Error{"the file lacks its resource '" +
                        resource.getRawHandle().getKey().str() + "'"};
}

FailureOr<runtime::Tensor> mlir::luminal::toRuntimeTensor(ConstantOp constant) {
  runtime::Result<runtime::Tensor> tensor =
      fromAttribute(toRuntimeType(constant.getType()), constant.getValue());
  if (!tensor)
    return constant.emitError("cannot read this constant: ")
           << tensor.error().message;
  return *tensor;
}
