// Text crosses as bytes, since a path or a name in a file need not be UTF-8.

#ifndef LUMINAL_PYTHON_TEXT_H
#define LUMINAL_PYTHON_TEXT_H

#include <string>

#include <nanobind/nanobind.h>

namespace luminal::python {

inline std::string toString(const nanobind::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

inline nanobind::bytes toBytes(const std::string &text) {
  return nanobind::bytes(text.data(), text.size());
}

} // namespace luminal::python

#endif
