// Saving and loading programs.

#ifndef LUMINAL_PYTHON_FILES_H
#define LUMINAL_PYTHON_FILES_H

#include <nanobind/nanobind.h>

namespace luminal::python {

void bindFiles(nanobind::module_ &module);

} // namespace luminal::python

#endif
