// The format is described at numpy.org/doc/stable/reference/generated/
// numpy.lib.format.html.

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/TensorFiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

namespace luminal::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
/// In the order of `ElementType`.
constexpr std::array<std::string_view, 13> kDescriptors = {
    "f2", "V2", "f4", "f8", "b1", "i1", "i2",
    "i4", "i8", "u1", "u2", "u4", "u8"};

struct Header {
  TensorType type;
  bool bigEndian = false, fortranOrder = false;
};

/// Reads the Python dictionary that heads a file.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Result<Header> parse() {
    Error malformed{"has a malformed header"};
    std::optional<std::string_view> descriptor;
    bool hasOrder = false, hasShape = false;
    if (!take("{"))
      return malformed;
    while (!take("}")) {
      std::optional<std::string_view> key = quoted();
      if (!key || !take(":"))
        return malformed;
      bool valid = false;
      if (key == "descr") {
        if (take("["))
          return Error{"holds records, not numbers"};
        descriptor = quoted();
        valid = descriptor.has_value();
      } else if (key == "fortran_order") {
        header.fortranOrder = take("True");
        valid = hasOrder = header.fortranOrder || take("False");
      } else if (key == "shape") {
        valid = hasShape = shape();
      }
      if (!valid)
        return malformed;
      take(",");
    }
    if (!descriptor || !hasOrder || !hasShape)
      return malformed;
    if (!setElement(*descriptor))
      return Error{"holds elements of the unsupported type '" +
                   std::string(descriptor->substr(0, 32)) + "'"};
    return header;
  }

private:
  bool take(std::string_view token) {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    bool found = rest.starts_with(token);
    rest.remove_prefix(found ? token.size() : 0);
    return found;
  }

  std::optional<std::string_view> quoted() {
    for (std::string_view quote : {"'", "\""}) {
      if (!take(quote))
        continue;
      size_t end = rest.find(quote);
      if (end == std::string_view::npos)
        break;
      std::string_view text = rest.substr(0, end);
      rest.remove_prefix(end + 1);
      return text;
    }
    return std::nullopt;
  }

  bool shape() {
    header.type.shape.clear();
    if (!take("("))
      return false;
    while (!take(")")) {
      int64_t extent = 0;
      auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), extent);
      // NumPy allows 64 dimensions.
      if (error != std::errc() || header.type.shape.size() == 64)
        return false;
      rest.remove_prefix(end - rest.data());
      header.type.shape.push_back(extent);
      take("L");
      take(",");
    }
    return true;
  }

  bool setElement(std::string_view descriptor) {
    header.bigEndian = descriptor.starts_with('>');
    if (descriptor.find_first_of("<>|=") == 0)
      descriptor.remove_prefix(1);
    const auto *found = std::ranges::find(kDescriptors, descriptor);
    if (found == kDescriptors.end())
      return false;
    header.type.element =
        static_cast<ElementType>(found - kDescriptors.begin());
    return true;
  }

  std::string_view rest;
  Header header;
};

/// Fills `tensor` from elements whose first dimension varies fastest.
void copyTransposed(std::string_view source, const Tensor &tensor) {
  const std::vector<int64_t> &shape = tensor.shape();
  size_t width = byteWidth(tensor.element()), bytes = tensor.bytes();
  std::vector<int64_t> position(shape.size());
  std::vector<size_t> strides = {width};
  for (int64_t extent : shape)
    strides.push_back(strides.back() * extent);
  size_t from = 0;
  for (size_t to = 0; to < bytes; to += width) {
    std::memcpy(tensor.data() + to, &source[from], width);
    for (size_t d = shape.size(); d-- > 0;) {
      from += strides[d];
      if (++position[d] < shape[d])
        break;
      position[d] = 0;
      from -= strides[d + 1];
    }
  }
}

Result<Tensor> decodeElements(const Header &header, std::string_view data) {
  if (!header.type.isValid())
    return Error{"claims the impossible shape " + header.type.toString()};
  size_t bytes = header.type.bytes();
  if (data.size() != bytes)
    return Error{"holds " + std::to_string(data.size()) +
                 " bytes of data, but its header claims " +
                 std::to_string(bytes) + " (" + header.type.toString() + ")"};
  Result<Tensor> tensor = Tensor::allocate(header.type);
  if (!tensor)
    return Error{"is too large: " + tensor.error().message};
  if (header.fortranOrder)
    copyTransposed(data, *tensor);
  else
    std::memcpy(tensor->data(), data.data(), bytes);
  size_t width = byteWidth(header.type.element);
  if (header.bigEndian)
    for (size_t at = 0; at < bytes; at += width)
      std::reverse(tensor->data() + at, tensor->data() + at + width);
  if (header.type.element == ElementType::I1)
    for (uint8_t &element : tensor->as<uint8_t>())
      element = element != 0;
  return tensor;
}

Result<Tensor> decode(std::string_view file) {
  if (!file.starts_with(kMagic))
    return Error{"is not a .npy file"};
  Error truncated{"ends inside its header"};
  if (file.size() < 12)
    return truncated;
  int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3)
    return Error{"has the unknown .npy format " + std::to_string(version)};
  size_t start = version == 1 ? 10 : 12, length = 0;
  std::memcpy(&length, &file[8], start - 8);
  if (length > file.size() - start)
    return truncated;
  Result<Header> header = HeaderParser(file.substr(start, length)).parse();
  if (!header)
    return header.error();
  return decodeElements(*header, file.substr(start + length));
}

} // namespace

Result<Tensor> readNpy(const std::string &path) {
  Result<os::MappedFile> file = os::mapFile(path);
  if (!file)
    return file.error();
  Result<Tensor> tensor = decode(file->text());
  if (!tensor)
    return Error{"'" + path + "' " + tensor.error().message};
  return tensor;
}

Status writeNpy(const std::string &path, const Tensor &tensor) {
  if (tensor.shape().size() > 64)
    return Error{"cannot write '" + path + "': the limit is 64 dimensions"};
  std::string text = "{'descr': '";
  text += byteWidth(tensor.element()) == 1 ? '|' : '<';
  text += kDescriptors[static_cast<size_t>(tensor.element())];
  text += "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : tensor.shape())
    text += std::to_string(extent) + ", ";
  text += "), }";
  // The elements start at a multiple of 64 bytes.
  text.append(63 - (10 + text.size()) % 64, ' ') += '\n';

  std::string prefix(kMagic);
  prefix += {1, 0, static_cast<char>(text.size()),
             static_cast<char>(text.size() >> 8)};
  std::array<std::string_view, 3> pieces = {
      prefix,
      text,
      {reinterpret_cast<const char *>(tensor.data()), tensor.bytes()}};
  return os::writeFileAtomically(path, pieces);
}

} // namespace luminal::runtime
