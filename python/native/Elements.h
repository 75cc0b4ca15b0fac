// Element types by their names in NumPy and DLPack.

#ifndef LUMINAL_PYTHON_ELEMENTS_H
#define LUMINAL_PYTHON_ELEMENTS_H

#include "DLPack.h"
#include "Luminal/Runtime/Tensor.h"

#include <array>

namespace luminal::python {

struct ElementNames {
  const char *numpy;
  dlpack::DataType dlpack;
};

/// In the order of `runtime::ElementType`.
constexpr std::array<ElementNames, 13> kElements = {{
    {"float16", {dlpack::Kind::Float, 16}},
    {"bfloat16", {dlpack::Kind::BFloat, 16}},
    {"float32", {dlpack::Kind::Float, 32}},
    {"float64", {dlpack::Kind::Float, 64}},
    {"bool", {dlpack::Kind::Bool, 8}},
    {"int8", {dlpack::Kind::Int, 8}},
    {"int16", {dlpack::Kind::Int, 16}},
    {"int32", {dlpack::Kind::Int, 32}},
    {"int64", {dlpack::Kind::Int, 64}},
    {"uint8", {dlpack::Kind::UInt, 8}},
    {"uint16", {dlpack::Kind::UInt, 16}},
    {"uint32", {dlpack::Kind::UInt, 32}},
    {"uint64", {dlpack::Kind::UInt, 64}},
}};

inline const ElementNames &namesOf(runtime::ElementType element) {
  return kElements[static_cast<size_t>(element)];
}

inline std::optional<runtime::ElementType> elementOf(dlpack::DataType type) {
  for (size_t i = 0; i < kElements.size(); ++i)
    if (kElements[i].dlpack == type)
      return static_cast<runtime::ElementType>(i);
  return std::nullopt;
}

/// `float32[2, 3]`.
inline std::string describe(const runtime::TensorType &type) {
  std::string extents;
  for (int64_t extent : type.shape)
    extents += (extents.empty() ? "" : ", ") + std::to_string(extent);
  return namesOf(type.element).numpy + ("[" + extents + "]");
}

} // namespace luminal::python

#endif
