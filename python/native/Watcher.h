// Whether many of PyTorch's tensors are unwritten, at a cost that suits each
// call of a model. See luminal/torch/watching.py.

#ifndef LUMINAL_PYTHON_WATCHER_H
#define LUMINAL_PYTHON_WATCHER_H

#include <nanobind/nanobind.h>

namespace luminal::python {

void bindWatcher(nanobind::module_ &module);

} // namespace luminal::python

#endif
