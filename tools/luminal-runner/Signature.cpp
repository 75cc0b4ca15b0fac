#include "Signature.h"

#include "Errors.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Runtime/TensorFiles.h"
#include "Luminal/Transforms/Stages.h"
#include "Values.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace mlir::luminal::runner {

using runtime::Tensor;

/// The names that an argument goes by, the most deliberate first.
static SmallVector<StringRef> namesOf(func::FuncOp function,
                                      unsigned position) {
  SmallVector<StringRef> names;
  for (StringRef key : {StringRef(kParameterAttr), StringRef("luminal.name"),
                        StringRef("jax.arg_info")})
    if (auto name = function.getArgAttrOfType<StringAttr>(position, key))
      names.push_back(name);
  if (auto loc = dyn_cast<NameLoc>(function.getArgument(position).getLoc()))
    names.push_back(loc.getName());
  return names;
}

static std::string describeArgument(func::FuncOp function, unsigned position) {
  SmallVector<StringRef> names = namesOf(function, position);
  return "argument " + std::to_string(position) +
         (names.empty() ? "" : " ('" + names.front().str() + "')") + " of @" +
         function.getName().str();
}

static LogicalResult checkTypes(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    std::optional<runtime::TensorType> tensor = tryRuntimeType(type);
    if (!tensor)
      return function.emitError("the signature may hold only static tensors of "
                                "numbers, not ")
             << type;
    if (!tensor->isValid())
      return function.emitError()
             << type << " is beyond the limit of 2^62 bytes";
  }
  return success();
}

LogicalResult Signature::bindParameters(func::FuncOp function) {
  if (failed(checkTypes(function)))
    return failure();
  arguments.resize(function.getNumArguments());
  if (options.parameters.empty())
    return success();
  FailureOr<runtime::NamedTensors> file =
      orFail(runtime::readSafetensors(options.parameters));
  if (failed(file))
    return failure();

  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    SmallVector<StringRef> names = namesOf(function, i);
    bool isRequired =
        !!function.getArgAttrOfType<StringAttr>(i, kParameterAttr);
    if (isRequired)
      names.truncate(1);
    const auto *name = llvm::find_if(
        names, [&](std::string_view key) { return file->contains(key); });
    if (name == names.end() && isRequired)
      return fail("'" + options.parameters + "' has no tensor for " +
                  describeArgument(function, i));
    if (name == names.end())
      continue;
    const Tensor &tensor = file->at(name->str());
    if (tensor.type() != toRuntimeType(type))
      return fail("the tensor in '" + options.parameters + "' for " +
                  describeArgument(function, i) + " is " +
                  tensor.type().toString() + ", and should be " +
                  toRuntimeType(type).toString());
    arguments[i] = tensor;
    NamedAttrList list(attributes[i]);
    list.set(kParameterAttr, StringAttr::get(function.getContext(), *name));
    attributes[i] = list.getDictionary(function.getContext());
  }
  if (llvm::none_of(arguments, [](auto &value) { return value.has_value(); }))
    return fail("no argument of @" + function.getName() +
                " has the name of a tensor in '" + options.parameters + "'");
  function.setAllArgAttrs(attributes);
  return success();
}

bool Signature::needsInputs() const {
  return llvm::any_of(arguments, [](const auto &value) { return !value; });
}

LogicalResult Signature::readInputs(func::FuncOp function) {
  SmallVector<unsigned> open;
  for (auto [position, value] : llvm::enumerate(arguments))
    if (!value)
      open.push_back(position);
  auto typeOf = [&](unsigned position) {
    return toRuntimeType(function.getArgumentTypes()[position]);
  };
  size_t given = options.inputs.size();
  isRandom = given == 0 && !open.empty() &&
             (options.benchmark || options.benchmarkOnRequest ||
              options.describesKernels());
  if (!isRandom && given != open.size()) {
    std::string message = "@" + function.getName().str() + " takes " +
                          countOf(std::ssize(open), "input") +
                          ", and --input gives " + std::to_string(given);
    if (given < open.size())
      message += ": " + describeArgument(function, open[given]) +
                 " is missing, and should be " + typeOf(open[given]).toString();
    return fail(message);
  }

  std::mt19937_64 random(options.seed);
  for (auto [i, position] : llvm::enumerate(open)) {
    runtime::Result<Tensor> value =
        isRandom ? randomValue(typeOf(position), random)
                 : parseValue(options.inputs[i], typeOf(position));
    if (!value)
      return fail("the input for " + describeArgument(function, position) +
                  (isRandom ? " cannot be made: " : " ") +
                  value.error().message);
    arguments[position] = *value;
  }
  return success();
}

LogicalResult checkDestination(StringRef path) {
  StringRef folder = llvm::sys::path::parent_path(path);
  if (llvm::sys::fs::is_directory(path))
    return fail("cannot write '" + path + "': it is a folder");
  if (!folder.empty() && !llvm::sys::fs::is_directory(folder))
    return fail("cannot write '" + path + "': there is no folder '" + folder +
                "'");
  return success();
}

LogicalResult Signature::checkOutputs(func::FuncOp function) const {
  for (auto [name, count] :
       {std::pair("--output", options.outputs.size()),
        std::pair("--expected-output", options.expectedOutputs.size())})
    if (count && count != function.getNumResults())
      return fail("@" + function.getName() + " has " +
                  countOf(function.getNumResults(), "result") + ", and " +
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

LogicalResult Signature::readValues(func::FuncOp function) {
  if (failed(readInputs(function)) || failed(checkOutputs(function)))
    return failure();
  for (auto [i, text] : llvm::enumerate(options.expectedOutputs)) {
    runtime::Result<Tensor> value =
        parseValue(text, toRuntimeType(function.getResultTypes()[i]));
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

} // namespace mlir::luminal::runner
