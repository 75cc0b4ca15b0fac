// From a source to a program, by the runner's own steps.

#ifndef LUMINAL_PYTHON_COMPILE_H
#define LUMINAL_PYTHON_COMPILE_H

#include <nanobind/nanobind.h>

namespace luminal::python {

void bindCompile(nanobind::module_ &module);

} // namespace luminal::python

#endif
