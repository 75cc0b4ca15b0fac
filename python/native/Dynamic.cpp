#include "Dynamic.h"

#include "Errors.h"
#include "Session.h"
#include "Text.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace luminal::python {

namespace nb = nanobind;
using mlir::luminal::BoundedSignature;
using mlir::luminal::Dimensions;
using mlir::luminal::Extents;

DynamicInputs::DynamicInputs(mlir::func::FuncOp function, Dimensions dimensions,
                             std::vector<unsigned> arguments)
    : dimensions(std::move(dimensions)), arguments(std::move(arguments)) {
  for (unsigned argument : this->arguments) {
    auto type = mlir::dyn_cast<mlir::RankedTensorType>(
        function.getArgumentTypes()[argument]);
    shapes.push_back(type ? type.getShape().vec() : Extents());
  }
}

template <typename T>
static T orThrow(llvm::Expected<T> value) {
  if (!value)
    throw Failure(llvm::toString(value.takeError()));
  return std::move(*value);
}

static std::string describe(const Extents &shape) {
  auto word = [](int64_t extent) {
    return extent < 0 ? "?" : std::to_string(extent);
  };
  return "[" + llvm::join(llvm::map_to_vector(shape, word), ", ") + "]";
}

static Extents measure(const DynamicInputs &inputs,
                       const std::vector<Extents> &shapes) {
  if (shapes.size() != inputs.shapes.size())
    throw Failure("the program takes " +
                  session::countOf(std::ssize(inputs.shapes), "input") +
                  ", not " + std::to_string(shapes.size()));
  std::map<unsigned, Extents> byArgument;
  for (auto [i, given, declared] : llvm::enumerate(shapes, inputs.shapes)) {
    if (failed(mlir::verifyCompatibleShape(given, declared)))
      throw Failure("input " + std::to_string(i) + " has the shape " +
                    describe(given) + ", but should have " +
                    describe(declared));
    byArgument[inputs.arguments[i]] = given;
  }
  return orThrow(inputs.dimensions.measure(byArgument));
}

void bindDynamic(nb::module_ &module) {
  nb::class_<DynamicInputs>(module, "DynamicInputs")
      .def_prop_ro("dimensions",
                   [](const DynamicInputs &inputs) {
                     nb::list list;
                     for (const auto &[name, bound] : inputs.dimensions.all)
                       list.append(nb::make_tuple(toBytes(name), bound));
                     return list;
                   })
      .def("measure", measure);
  nb::class_<BoundedSignature>(module, "BoundedSignature")
      .def("at", [](const BoundedSignature &signature, const Extents &sizes) {
        mlir::luminal::LiveSizes live = orThrow(signature.at(sizes));
        return nb::make_tuple(live.arguments, live.results);
      });
}

} // namespace luminal::python
