#include "Luminal/Session/Values.h"

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/TensorFiles.h"
#include "Luminal/Session/Errors.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>
#include <cmath>

namespace mlir::luminal::session {

using runtime::ElementType;
using runtime::Error;
using runtime::Result;
using runtime::Tensor;
using runtime::TensorType;

static std::optional<TensorType> parseType(StringRef text) {
  TensorType type;
  while (!text.empty() && llvm::isDigit(text.front()))
    if (text.consumeInteger(10, type.shape.emplace_back()) ||
        !text.consume_front("x"))
      return std::nullopt;
  if (text.starts_with("si"))
    text = text.drop_front();
  std::optional<ElementType> element = runtime::parseElementType(text);
  if (!element)
    return std::nullopt;
  type.element = *element;
  return type;
}

/// False if `word` is no number, or too large for the tensor's elements.
static bool parseFloat(StringRef word, const Tensor &tensor, int64_t position) {
  std::string text = word.str();
  char *end = nullptr;
  errno = 0;
  // Rounding to f64 first could miss the nearest f32.
  double value = tensor.element() == ElementType::F32
                     ? std::strtof(text.c_str(), &end)
                     : std::strtod(text.c_str(), &end);
  bool isInfinity = std::isinf(value) && errno != ERANGE;
  tensor.setFloat(position, value);
  return *end == 0 && std::isinf(tensor.getFloat(position)) == isInfinity;
}

static bool parseInteger(StringRef word, const Tensor &tensor,
                         int64_t position) {
  ElementType element = tensor.element();
  if (element == ElementType::I1 && (word == "true" || word == "false"))
    word = word == "true" ? "1" : "0";
  word.consume_front("+");
  int64_t value = 0;
  uint64_t magnitude = 0;
  if (runtime::isUnsigned(element) ? word.getAsInteger(10, magnitude)
                                   : word.getAsInteger(10, value))
    return false;
  value |= static_cast<int64_t>(magnitude);
  tensor.setInteger(position, value);
  return tensor.getInteger(position) == value;
}

static Result<Tensor> parseElements(StringRef text, const TensorType &type) {
  SmallVector<StringRef> words;
  llvm::SplitString(text, words, " \t\r\n,[]");
  int64_t count = type.numElements();
  if (std::ssize(words) != count && words.size() != 1)
    return Error{"has " + countOf(std::ssize(words), "element") + ", and " +
                 type.toString() + " has " + std::to_string(count)};
  Result<Tensor> tensor = Tensor::allocate(type);
  if (!tensor)
    return Error{"cannot be made: " + tensor.error().message};
  auto parse = runtime::isFloat(type.element) ? parseFloat : parseInteger;
  int64_t given = std::min<int64_t>(std::ssize(words), count);
  for (int64_t i = 0; i < given; ++i)
    if (!parse(words[i], *tensor, i))
      return Error{"holds '" + printable(words[i], 40) + "', which is no " +
                   std::string(toString(type.element))};
  // One element stands for all.
  size_t bytes = tensor->bytes();
  for (size_t filled = given * byteWidth(type.element); filled < bytes;
       filled *= 2)
    std::memcpy(tensor->data() + filled, tensor->data(),
                std::min(filled, bytes - filled));
  return tensor;
}

static Result<Tensor> readRaw(const std::string &path, const TensorType &type) {
  Result<runtime::os::MappedFile> file = runtime::os::mapFile(path);
  if (!file)
    return file.error();
  if (file->size != type.bytes())
    return Error{llvm::formatv("'{0}' holds {1} bytes, and {2} needs {3}", path,
                               file->size, type.toString(), type.bytes())};
  Result<Tensor> tensor = Tensor::borrow(type, file->data.get()).clone();
  if (tensor && type.element == ElementType::I1)
    for (uint8_t &element : tensor->as<uint8_t>())
      element = element != 0;
  return tensor;
}

Result<Tensor> parseValue(StringRef text,
                          const std::optional<TensorType> &wanted) {
  auto mismatch = [&](const TensorType &given) {
    return Error{"is " + given.toString() + ", and should be " +
                 wanted.value_or(given).toString()};
  };
  auto fromFile = [&](Result<Tensor> tensor) -> Result<Tensor> {
    if (!tensor)
      return Error{"cannot be loaded: " + tensor.error().message};
    return !wanted || tensor->type() == *wanted ? tensor
                                                : mismatch(tensor->type());
  };
  if (text.consume_front("@"))
    return fromFile(runtime::readNpy(text.str()));
  auto [head, elements] = text.split('=');
  std::optional<TensorType> type = parseType(head.trim());
  if (!type)
    return Error{"is '" + printable(text, 40) + "', and should be \"" +
                 (wanted ? wanted->toString() : "TYPE") +
                 "=...\" or @FILE.npy"};
  if (wanted && *type != *wanted)
    return mismatch(*type);
  if (!type->isValid())
    return Error{"is beyond the limit of 2^62 bytes"};
  if (elements.consume_front("@"))
    return fromFile(readRaw(elements.str(), *type));
  return parseElements(text.contains('=') ? elements : "0", *type);
}

/// The fewest digits that give a narrow float back.
static std::string narrowFloatText(double value, uint16_t (*round)(double)) {
  for (int digits = 1;; ++digits) {
    std::array<char, 32> text = {};
    std::to_chars(text.begin(), text.end(), value,
                  std::chars_format::scientific, digits - 1);
    double rounded = std::strtod(text.data(), nullptr);
    if (round(rounded) != round(value))
      continue;
    // Whole numbers of a few digits are clearer in full.
    bool isWhole = std::abs(value) < 1e5 && value == std::trunc(value);
    return {
        text.data(),
        std::to_chars(text.begin(), text.end(), isWhole ? value : rounded).ptr};
  }
}

static std::string elementText(const Tensor &tensor, int64_t position) {
  ElementType element = tensor.element();
  if (element == ElementType::UI64)
    return std::to_string(static_cast<uint64_t>(tensor.getInteger(position)));
  if (!runtime::isFloat(element))
    return std::to_string(tensor.getInteger(position));
  double value = tensor.getFloat(position);
  if (std::isnan(value))
    return "nan";
  if (element == ElementType::F16)
    return narrowFloatText(value, runtime::toF16Bits);
  if (element == ElementType::BF16)
    return narrowFloatText(value, runtime::toBF16Bits);
  std::array<char, 32> text = {};
  std::to_chars_result end =
      element == ElementType::F32
          ? std::to_chars(text.begin(), text.end(), static_cast<float>(value))
          : std::to_chars(text.begin(), text.end(), value);
  return {text.data(), end.ptr};
}

void printValue(raw_ostream &out, const Tensor &tensor) {
  out << tensor.type().toString() << "=";
  // The elements in one step of each dimension but the last.
  SmallVector<int64_t> spans;
  for (size_t d = tensor.shape().size(); d > 1; --d)
    spans.push_back((spans.empty() ? 1 : spans.back()) * tensor.shape()[d - 1]);
  auto borders = [&](int64_t position) -> size_t {
    return llvm::count_if(spans, [&](int64_t s) { return position % s == 0; });
  };
  for (int64_t i = 0, count = tensor.numElements(); i < count; ++i) {
    size_t opened = borders(i);
    out << (i && !opened ? " " : "") << std::string(opened, '[')
        << elementText(tensor, i) << std::string(borders(i + 1), ']');
  }
  out << "\n";
}

Result<Tensor> randomValue(const TensorType &type, std::mt19937_64 &random) {
  Result<Tensor> tensor = Tensor::allocate(type);
  if (!tensor)
    return tensor;
  for (int64_t i = 0, count = type.numElements(); i < count; ++i) {
    auto bits = static_cast<int64_t>(random());
    if (runtime::isFloat(type.element))
      tensor->setFloat(i, static_cast<double>(bits) * 0x1p-63);
    else
      tensor->setInteger(i, bits & (type.element == ElementType::I1 ? 1 : 7));
  }
  return tensor;
}

static double defaultTolerance(ElementType element) {
  switch (element) {
  case ElementType::BF16:
    return 5e-2;
  case ElementType::F16:
    return 1e-2;
  case ElementType::F32:
    return 1e-4;
  default:
    return 1e-9;
  }
}

/// The median magnitude of the elements that are finite and not zero, or 1. An
/// element that is small through cancellation has an error on this scale.
static double typicalMagnitude(const Tensor &tensor) {
  std::vector<double> magnitudes;
  int64_t count = tensor.numElements(), step = (count >> 20) | 1;
  for (int64_t i = 0; i < count; i += step)
    if (double value = tensor.getFloat(i); std::isfinite(value) && value != 0)
      magnitudes.push_back(std::abs(value));
  if (magnitudes.empty())
    return 1;
  auto middle = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 2;
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

static double relativeError(double got, double expected, double scale) {
  if (got == expected || (std::isnan(got) && std::isnan(expected)))
    return 0;
  if (!std::isfinite(got) || !std::isfinite(expected))
    return INFINITY;
  return std::abs(got - expected) / std::max(std::abs(expected), scale);
}

static std::string subscripts(int64_t position, ArrayRef<int64_t> shape) {
  SmallVector<std::string> digits;
  for (int64_t extent : llvm::reverse(shape)) {
    digits.insert(digits.begin(), std::to_string(position % extent));
    position /= extent;
  }
  return "[" + llvm::join(digits, ", ") + "]";
}

std::optional<std::string> findMismatch(const Tensor &got,
                                        const Tensor &expected,
                                        std::optional<double> tolerance) {
  bool isFloat = runtime::isFloat(got.element());
  double scale = isFloat ? typicalMagnitude(expected) : 1;
  double allowed = tolerance.value_or(defaultTolerance(got.element()));
  int64_t count = got.numElements(), wrong = 0, worst = 0;
  double worstError = -1;
  for (int64_t i = 0; i < count; ++i) {
    double error = relativeError(got.getFloat(i), expected.getFloat(i), scale);
    if (isFloat ? error <= allowed
                : got.getInteger(i) == expected.getInteger(i))
      continue;
    ++wrong;
    if (error > worstError) {
      worstError = error;
      worst = i;
    }
  }
  if (!wrong)
    return std::nullopt;
  return llvm::formatv("differs in {0} of {1}; the worst, at {2}, is {3} and "
                       "should be {4}",
                       wrong, countOf(count, "element"),
                       subscripts(worst, got.shape()), elementText(got, worst),
                       elementText(expected, worst));
}

} // namespace mlir::luminal::session
