// What Python needs to call a function with `?` dimensions.

#ifndef LUMINAL_PYTHON_DYNAMIC_H
#define LUMINAL_PYTHON_DYNAMIC_H

#include "Luminal/Conversion/BoundDimensions.h"

#include <nanobind/nanobind.h>

namespace luminal::python {

struct DynamicInputs {
  DynamicInputs(mlir::func::FuncOp function,
                mlir::luminal::Dimensions dimensions,
                std::vector<unsigned> arguments);

  mlir::luminal::Dimensions dimensions;
  /// For each input, its argument and its declared shape.
  std::vector<unsigned> arguments;
  std::vector<mlir::luminal::Extents> shapes;
};

void bindDynamic(nanobind::module_ &module);

} // namespace luminal::python

#endif
