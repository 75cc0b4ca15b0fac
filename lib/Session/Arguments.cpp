#include "Luminal/Session/Arguments.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "Luminal/Transforms/Stages.h"

namespace mlir::luminal::session {

using runtime::Tensor;

SmallVector<StringRef> namesOf(func::FuncOp function, unsigned position) {
  SmallVector<StringRef> names;
  for (StringRef key : {StringRef(kParameterAttr), StringRef("luminal.name"),
                        StringRef("jax.arg_info")})
    if (auto name = function.getArgAttrOfType<StringAttr>(position, key))
      names.push_back(name);
  if (auto loc = dyn_cast<NameLoc>(function.getArgument(position).getLoc()))
    names.push_back(loc.getName());
  return names;
}

std::string describeArgument(func::FuncOp function, unsigned position) {
  SmallVector<StringRef> names = namesOf(function, position);
  return "argument " + std::to_string(position) +
         (names.empty() ? "" : " ('" + names.front().str() + "')") + " of @" +
         function.getName().str();
}

LogicalResult checkTypes(func::FuncOp function) {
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
  return verifyUpdates(function);
}

FailureOr<Arguments> bindParameters(func::FuncOp function,
                                    const runtime::NamedTensors &tensors,
                                    const std::string &origin) {
  Arguments arguments(function.getNumArguments());
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    SmallVector<StringRef> names = namesOf(function, i);
    bool isRequired =
        !!function.getArgAttrOfType<StringAttr>(i, kParameterAttr);
    if (isRequired)
      names.truncate(1);
    const auto *name = llvm::find_if(
        names, [&](std::string_view key) { return tensors.contains(key); });
    if (name == names.end() && isRequired)
      return fail(origin + " has no tensor for " +
                  describeArgument(function, i));
    if (name == names.end())
      continue;
    const Tensor &tensor = tensors.at(name->str());
    if (tensor.type() != toRuntimeType(type))
      return fail("the tensor in " + origin + " for " +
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
                " has the name of a tensor in " + origin);
  function.setAllArgAttrs(attributes);
  return arguments;
}

FailureOr<Arguments> bindParameterFile(func::FuncOp function,
                                       const std::string &path) {
  if (failed(checkTypes(function)))
    return failure();
  if (path.empty())
    return Arguments(function.getNumArguments());
  FailureOr<runtime::NamedTensors> file =
      orFail(runtime::readSafetensors(path));
  if (failed(file))
    return failure();
  return bindParameters(function, *file, "'" + path + "'");
}

FailureOr<std::vector<runtime::Tensor>>
collectParameters(func::FuncOp function, const Arguments &arguments) {
  std::vector<runtime::Tensor> parameters;
  for (auto [i, value] : llvm::enumerate(arguments)) {
    if (!function.getArgAttr(i, kParameterAttr))
      continue;
    if (!value)
      return fail(describeArgument(function, i) +
                  " is a parameter, which the program holds, so it needs a "
                  "value from " +
                  spell("--parameters"));
    parameters.push_back(*value);
  }
  return parameters;
}

} // namespace mlir::luminal::session
