#include "Signature.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Runtime/TensorFiles.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Session/Files.h"
#include "Luminal/Session/Values.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::luminal::session {

using runtime::Tensor;

void Signature::declare(Interface declared) {
  interface = std::move(declared);
  arguments.resize(interface.arguments.size());
}

LogicalResult Signature::bindParameters(func::FuncOp function) {
  FailureOr<Arguments> bound = bindParameterFile(function, options.parameters);
  if (failed(bound))
    return failure();
  arguments = std::move(*bound);
  interface.name = "@" + function.getName().str();
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    interface.arguments.push_back(toRuntimeType(type));
    interface.argumentNames.push_back(describeArgument(function, i));
  }
  for (Type type : function.getResultTypes())
    interface.results.push_back(toRuntimeType(type));
  return success();
}

LogicalResult Signature::bindSizes(const BoundedSignature &bounded,
                                   Padding padding) {
  FailureOr<LiveSizes> live = orFail(bounded.at(padding.sizes));
  if (failed(live))
    return failure();
  for (auto [i, size] : llvm::enumerate(live->arguments)) {
    FailureOr<Tensor> tensor =
        orFail(Tensor::allocate({runtime::ElementType::I32, {}}));
    if (failed(tensor))
      return failure();
    tensor->setInteger(0, size);
    arguments[bounded.firstSize + i] = *tensor;
  }
  for (auto [type, shape] : llvm::zip_equal(interface.results, live->results))
    type.shape = shape;
  measured = std::move(padding.inputs);
  return success();
}

LogicalResult Signature::cut(MutableArrayRef<Tensor> results) const {
  for (auto [result, type] : llvm::zip_equal(results, interface.results)) {
    FailureOr<Tensor> live = resize(result, type.shape);
    if (failed(live))
      return failure();
    result = *live;
  }
  return success();
}

LogicalResult Signature::padInput(unsigned position, const Tensor &input) {
  const runtime::TensorType &stored = interface.arguments[position];
  if (input.element() != stored.element)
    return fail("the input for " + interface.argumentNames[position] + " is " +
                input.type().toString() + ", and should be " +
                runtime::TensorType{stored.element, input.shape()}.toString());
  arguments[position] = resize(input, stored.shape);
  return success(arguments[position].has_value());
}

bool Signature::needsInputs() const {
  return llvm::any_of(arguments, [](const auto &value) { return !value; });
}

LogicalResult Signature::readInputs() {
  SmallVector<unsigned> open;
  for (auto [position, value] : llvm::enumerate(arguments))
    if (!value)
      open.push_back(position);
  auto typeOf = [&](unsigned position) {
    return interface.arguments[position];
  };
  size_t given = options.inputs.size();
  isRandom = given == 0 && !open.empty() &&
             (options.benchmark || options.benchmarkOnRequest ||
              options.describesKernels());
  if (!isRandom && given != open.size()) {
    std::string message = interface.name + " takes " +
                          countOf(std::ssize(open), "input") +
                          ", and --input gives " + std::to_string(given);
    if (given < open.size())
      message += ": " + interface.argumentNames[open[given]] +
                 " is missing, and should be " + typeOf(open[given]).toString();
    return fail(message);
  }

  std::mt19937_64 random(options.seed);
  for (auto [i, position] : llvm::enumerate(open)) {
    if (auto input = measured.extract(position)) {
      if (failed(padInput(position, input.mapped())))
        return failure();
      continue;
    }
    runtime::Result<Tensor> value =
        isRandom ? randomValue(typeOf(position), random)
                 : parseValue(options.inputs[i], typeOf(position));
    if (!value)
      return fail("the input for " + interface.argumentNames[position] +
                  (isRandom ? " cannot be made: " : " ") +
                  value.error().message);
    arguments[position] = *value;
  }
  return success();
}

LogicalResult Signature::checkOutputs() const {
  for (auto [name, count] :
       {std::pair("--output", options.outputs.size()),
        std::pair("--expected-output", options.expectedOutputs.size())})
    if (count && count != interface.results.size())
      return fail(interface.name + " has " +
                  countOf(std::ssize(interface.results), "result") + ", and " +
                  name + " gives " + Twine(count));
  llvm::StringSet<> paths;
  for (StringRef output : options.outputs) {
    if (output.empty() || output == "-")
      continue;
    if (!output.starts_with("@") || output.size() == 1)
      return fail("--output needs @FILE.npy, or - to print, not '" + output +
                  "'");
    StringRef path = output.drop_front();
    if (!paths.insert(path).second && path != "/dev/null")
      return fail("two results cannot both go to '" + path + "'");
    if (failed(checkDestination(path)))
      return failure();
  }
  return success();
}

LogicalResult Signature::readValues() {
  if (failed(readInputs()) || failed(checkOutputs()))
    return failure();
  for (auto [i, text] : llvm::enumerate(options.expectedOutputs)) {
    runtime::Result<Tensor> value = parseValue(text, interface.results[i]);
    if (!value)
      return fail("the expected output for result " + Twine(i) + " " +
                  value.error().message);
    expected.push_back(*value);
  }
  return success();
}

std::vector<Tensor> Signature::takeArguments() {
  std::vector<Tensor> tensors;
  for (const std::optional<Tensor> &value : std::exchange(arguments, {}))
    tensors.push_back(value.value_or(Tensor()));
  return tensors;
}

LogicalResult Signature::writeResults(ArrayRef<Tensor> results) const {
  bool printsAll = options.outputs.empty() && expected.empty() && !isRandom &&
                   !options.benchmarkOnRequest;
  for (auto [i, result] : llvm::enumerate(results)) {
    StringRef output =
        options.outputs.empty() ? StringRef() : options.outputs[i];
    if (printsAll || output == "-")
      printValue(llvm::outs(), result);
    llvm::outs().flush();
    if (output.consume_front("@") &&
        failed(orFail(runtime::writeNpy(output.str(), result))))
      return failure();
  }
  return success();
}

LogicalResult Signature::compareResults(ArrayRef<Tensor> results) const {
  LogicalResult outcome = success();
  for (auto [i, wanted] : llvm::enumerate(expected))
    if (auto mismatch = findMismatch(results[i], wanted, options.tolerance))
      outcome = fail("result " + Twine(i) + " " + *mismatch);
  if (succeeded(outcome) && !expected.empty() && !options.benchmarkOnRequest)
    llvm::outs() << "all results are as expected\n";
  return outcome;
}

} // namespace mlir::luminal::session
