// The format is described at github.com/huggingface/safetensors.

#include "Luminal/Runtime/OS.h"
#include "Luminal/Runtime/TensorFiles.h"

#include <nlohmann/json.hpp>

#include <cstring>
#include <filesystem>

namespace luminal::runtime {
namespace {

using Json = nlohmann::json;

/// The format's own limit.
constexpr size_t kMaxHeaderBytes = 100'000'000;
/// In the order of `ElementType`.
constexpr std::array<std::string_view, 13> kTypeNames = {
    "F16", "BF16", "F32", "F64", "BOOL", "I8", "I16",
    "I32", "I64",  "U8",  "U16", "U32",  "U64"};

Json parseJson(std::string_view text) {
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

Error tensorError(const std::string &path, const std::string &name,
                  const std::string &reason) {
  return {"'" + path + "', tensor '" + name + "': " + reason};
}

/// The member `key`, if `object` has it and it is a list of sizes.
std::optional<std::vector<int64_t>> sizesIn(const Json &object,
                                            const char *key) {
  auto list = object.find(key);
  if (list == object.end() || !list->is_array())
    return std::nullopt;
  std::vector<int64_t> sizes;
  for (const Json &size : *list) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX)
      return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

/// A view of the file, or a copy if kernels could not read the view as it is.
Result<Tensor> tensorAt(const os::MappedFile &file, size_t offset,
                        const TensorType &type) {
  const std::byte *data = file.data.get() + offset;
  size_t bytes = type.bytes();
  std::shared_ptr<const void> owner(
      data, [=](const void *) { os::releasePages(file, offset, bytes); });
  Tensor view = Tensor::borrow(type, data, owner);
  bool isMask = type.element == ElementType::I1;
  if (offset % byteWidth(type.element) == 0 && !isMask)
    return view;
  Result<Tensor> copy = view.clone();
  if (copy && isMask)
    for (uint8_t &element : copy->as<uint8_t>())
      element = element != 0;
  return copy;
}

Result<Tensor> decodeEntry(const os::MappedFile &file, size_t dataStart,
                           const Json &entry) {
  auto typeName = entry.find("dtype");
  auto shape = sizesIn(entry, "shape"), range = sizesIn(entry, "data_offsets");
  if (typeName == entry.end() || !typeName->is_string() || !shape || !range ||
      range->size() != 2)
    return Error{"it needs a dtype, a shape and two data_offsets"};
  auto name = typeName->get<std::string>();
  const auto *found = std::ranges::find(kTypeNames, name);
  if (found == kTypeNames.end())
    return Error{"the type '" + name + "' is not supported"};
  TensorType type{static_cast<ElementType>(found - kTypeNames.begin()), *shape};
  size_t begin = range->front(), end = range->back();
  if (end > file.size - dataStart)
    return Error{"it ends beyond the end of the file"};
  if (!type.isValid() || begin > end || end - begin != type.bytes())
    return Error{"its data_offsets do not match " + type.toString()};
  return tensorAt(file, dataStart + begin, type);
}

Result<NamedTensors> decodeFile(const os::MappedFile &file,
                                const std::string &path) {
  uint64_t length = 0;
  if (file.size >= sizeof(length))
    std::memcpy(&length, file.data.get(), sizeof(length));
  if (length == 0 || length > kMaxHeaderBytes)
    return Error{"'" + path + "' is not a safetensors file"};
  if (length > file.size - sizeof(length))
    return Error{"'" + path + "' ends inside its header"};
  Json header = parseJson(file.text().substr(sizeof(length), length));
  if (!header.is_object())
    return Error{"'" + path + "' has a malformed header"};
  header.erase("__metadata__");
  NamedTensors tensors;
  for (const auto &[name, entry] : header.items()) {
    Result<Tensor> tensor = decodeEntry(file, sizeof(length) + length, entry);
    if (!tensor)
      return tensorError(path, name, tensor.error().message);
    tensors[name] = *tensor;
  }
  return tensors;
}

Result<NamedTensors> readShard(const std::string &path) {
  Result<os::MappedFile> file = os::mapFile(path);
  if (!file)
    return file.error();
  return decodeFile(*file, path);
}

Result<NamedTensors> decodeIndex(std::string_view text,
                                 const std::string &path) {
  Error malformed{"'" + path +
                  "' is neither a safetensors file nor a shard index"};
  Json index = text.size() <= kMaxHeaderBytes ? parseJson(text) : Json();
  auto weights = index.find("weight_map");
  if (weights == index.end() || !weights->is_object())
    return malformed;
  std::map<std::string, NamedTensors> shards;
  NamedTensors tensors;
  for (const auto &[name, shardName] : weights->items()) {
    if (!shardName.is_string())
      return malformed;
    std::string shardPath = std::filesystem::path(path).parent_path() /
                            shardName.get<std::string>();
    auto [shard, isNew] = shards.try_emplace(shardPath);
    if (isNew) {
      Result<NamedTensors> read = readShard(shardPath);
      if (!read)
        return read.error();
      shard->second = std::move(*read);
    }
    auto tensor = shard->second.find(name);
    if (tensor == shard->second.end())
      return tensorError(shardPath, name,
                         "the index lists it, but it is absent");
    tensors.insert(*tensor);
  }
  return tensors;
}

} // namespace

Result<NamedTensors> readSafetensors(const std::string &path) {
  Result<os::MappedFile> file = os::mapFile(path);
  if (!file)
    return file.error();
  // The high bytes of a header's length are zero, and JSON has no zero bytes.
  if (file->text().substr(0, 8).find('\0') == std::string_view::npos)
    return decodeIndex(file->text(), path);
  return decodeFile(*file, path);
}

Status writeSafetensors(const std::string &path, const NamedTensors &tensors) {
  // With the widest elements first, every tensor is aligned.
  std::vector<const NamedTensors::value_type *> order;
  for (size_t width : {8, 4, 2, 1})
    for (const auto &entry : tensors)
      if (byteWidth(entry.second.element()) == width)
        order.push_back(&entry);

  Json header = Json::object();
  std::vector<std::string_view> pieces(2);
  size_t offset = 0;
  for (const auto *entry : order) {
    const auto &[name, tensor] = *entry;
    header[name] = {
        {"dtype", kTypeNames[static_cast<size_t>(tensor.element())]},
        {"shape", tensor.shape()},
        {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
    pieces.emplace_back(reinterpret_cast<const char *>(tensor.data()),
                        tensor.bytes());
  }
  std::string text =
      header.dump(-1, ' ', false, Json::error_handler_t::replace);
  uint64_t length = 0;
  text.append(-(sizeof(length) + text.size()) % kAlignment, ' ');
  length = text.size();
  pieces[0] = {reinterpret_cast<const char *>(&length), sizeof(length)};
  pieces[1] = text;
  return os::writeFileAtomically(path, pieces);
}

} // namespace luminal::runtime
