#include "Padding.h"

#include "Luminal/Session/Arguments.h"
#include "Luminal/Session/Dynamic.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Values.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"

#include <cstring>

namespace mlir::luminal::session {

using runtime::Tensor;

/// Their element types are checked with those of the other inputs.
static FailureOr<std::map<unsigned, Tensor>>
readDynamicInputs(const Options &options, func::FuncOp function) {
  FailureOr<runtime::NamedTensors> parameters =
      options.parameters.empty()
          ? runtime::NamedTensors()
          : orFail(runtime::readSafetensors(options.parameters));
  if (failed(parameters))
    return failure();
  FailureOr<std::vector<unsigned>> open = findInputs(function, *parameters);
  if (failed(open))
    return failure();
  std::map<unsigned, Tensor> inputs;
  if (!options.inputs.empty() && options.inputs.size() != open->size())
    return fail("@" + function.getName() + " takes " +
                countOf(std::ssize(*open), "input") + ", and --input gives " +
                Twine(options.inputs.size()));
  for (auto [position, text] : llvm::zip(*open, options.inputs)) {
    auto type =
        dyn_cast<RankedTensorType>(function.getArgumentTypes()[position]);
    if (!type || type.hasStaticShape())
      continue;
    std::string subject =
        "the input for " + describeArgument(function, position);
    runtime::Result<Tensor> value = parseValue(text);
    if (!value)
      return fail(subject + " " + value.error().message);
    if (failed(verifyCompatibleShape(value->shape(), type.getShape())))
      return fail(subject + " is " + value->type().toString() +
                  ", and should be " + debugString(type));
    inputs.emplace(position, *value);
  }
  return inputs;
}

FailureOr<SizeRanges> Padding::measure(const Options &options,
                                       func::FuncOp function,
                                       const Dimensions &dimensions) {
  FailureOr<std::map<unsigned, Tensor>> read =
      readDynamicInputs(options, function);
  if (failed(read))
    return failure();
  inputs = std::move(*read);
  bool isWritten = options.emit || !options.save.empty();
  for (const Dimensions::Dimension &dimension : dimensions.all) {
    if (!dimension.bound && (isWritten || inputs.empty()))
      return fail("the dimension '" + dimension.name + "' of @" +
                  function.getName() + " needs " +
                  (isWritten ? "" : "--input or ") +
                  "a bound: give --bound=" + dimension.name + "=N");
    sizes.push_back(dimension.bound.value_or(0));
  }
  if (!inputs.empty()) {
    std::map<unsigned, Extents> shapes;
    for (const auto &[position, input] : inputs)
      shapes[position] = input.shape();
    FailureOr<Extents> measured = orFail(dimensions.measure(shapes));
    if (failed(measured))
      return failure();
    sizes = std::move(*measured);
  }
  if (!isWritten)
    return variantFor(dimensions, sizes);
  if (llvm::is_contained(sizes, 0))
    return fail("a saved program takes no dimension of size 0");
  return declaredRanges(function, dimensions);
}

/// Copies the elements that two tensors of these shapes have in common.
static void copyCommon(const std::byte *from, ArrayRef<int64_t> fromShape,
                       std::byte *to, ArrayRef<int64_t> toShape,
                       int64_t width) {
  int64_t count = std::min(fromShape[0], toShape[0]);
  ArrayRef<int64_t> fromRow = fromShape.drop_front();
  ArrayRef<int64_t> toRow = toShape.drop_front();
  int64_t fromStep = width * llvm::product_of(fromRow);
  int64_t toStep = width * llvm::product_of(toRow);
  if (fromRow == toRow) {
    std::memcpy(to, from, count * toStep);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    copyCommon(from + i * fromStep, fromRow, to + i * toStep, toRow, width);
}

FailureOr<Tensor> resize(const Tensor &tensor, const Extents &shape) {
  if (tensor.shape() == shape)
    return tensor;
  FailureOr<Tensor> result =
      orFail(Tensor::allocate({tensor.element(), shape}));
  if (succeeded(result) && tensor.bytes() > 0 && result->bytes() > 0)
    copyCommon(tensor.data(), tensor.shape(), result->data(), shape,
               int64_t(byteWidth(tensor.element())));
  return result;
}

} // namespace mlir::luminal::session
