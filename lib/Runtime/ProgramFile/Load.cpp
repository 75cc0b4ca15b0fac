#include "Format.h"

#include "Luminal/Runtime/CpuImage.h"
#include "Luminal/Runtime/OS.h"

#include <cstring>
#include <filesystem>
#include <fstream>

namespace luminal::runtime {
namespace {

using std::to_string;

Error refuse(const std::string &path, const Error &reason) {
  return {"cannot load '" + path + "': " + reason.message};
}

Error damaged(const std::string &how) { return {"it is damaged: " + how}; }

Result<format::Header> readHeader(std::string_view contents) {
  using format::kMagic;
  if (contents.empty())
    return Error{"it is empty"};
  if (!kMagic.starts_with(contents.substr(0, kMagic.size())))
    return contents.starts_with(kMagic.substr(0, 8))
               ? damaged("its line ends were changed, as in a text")
               : Error{"it is not a program file of Luminal"};
  format::Header header;
  contents.copy(reinterpret_cast<char *>(&header), sizeof(header));
  if (header.version > kProgramFileVersion)
    return Error{"it is from a newer release: its format is version " +
                 to_string(header.version) + ", and this release reads up to " +
                 to_string(kProgramFileVersion)};
  if (contents.size() < sizeof(header))
    return Error{"it is truncated within its header"};
  if (contents.size() < header.fileBytes)
    return Error{"it is truncated: it has " + to_string(contents.size()) +
                 " of its " + to_string(header.fileBytes) + " bytes"};
  if (contents.size() > header.fileBytes)
    return damaged("it has " + to_string(contents.size()) +
                   " bytes, and its header says " +
                   to_string(header.fileBytes));
  if (header.version == 0 ||
      header.indexBytes > contents.size() - sizeof(header))
    return damaged("its header is not valid");
  return header;
}

Status attachWeights(Plan &plan, const os::MappedFile &mapped,
                     size_t indexBytes, bool trustsWeights) {
  std::optional<format::Layout> layout = format::Layout::of(plan, indexBytes);
  if (!layout || layout->fileBytes != mapped.size)
    return damaged("its weights do not fill it");
  const std::byte *checksums = mapped.data.get() + layout->checksumsOffset;
  for (size_t i = 0; i < plan.constants.size(); ++i) {
    Constant &constant = plan.constants[i];
    if (constant.source != Constant::Source::Value)
      continue;
    constant.value = Tensor::borrow(
        constant.type, mapped.data.get() + layout->offsets[i], mapped.data);
    uint64_t checksum = 0;
    std::memcpy(&checksum, checksums, sizeof(checksum));
    checksums += sizeof(checksum);
    if (!trustsWeights &&
        checksum != format::checksum(format::bytesOf(constant.value)))
      return damaged("the weight at byte " + to_string(layout->offsets[i]) +
                     " does not match its checksum");
  }
  return {};
}

Status mapKernels(Plan &plan) {
  for (Kernel &kernel : plan.kernels) {
    if (!kernel.image)
      continue;
    Result<std::shared_ptr<const void>> code = kernel.image->map();
    if (!code)
      return code.error();
    kernel.code = std::move(*code);
  }
  return {};
}

std::string chooseDevice(const ProgramFile &file, const LoadOptions &options) {
  return options.device.empty() ? file.requirements.defaultDevice()
                                : options.device;
}

/// What is quick to refuse comes first, and the weights last.
Result<ProgramFile> decode(const os::MappedFile &mapped,
                           const LoadOptions &options) {
  Result<format::Header> header = readHeader(mapped.text());
  if (!header)
    return header.error();
  std::string_view index =
      mapped.text().substr(sizeof(*header), header->indexBytes);
  if (format::checksum(index) != header->indexChecksum)
    return damaged("its plan does not match its checksum");
  std::optional<ProgramFile> file = format::decodeIndex(index);
  if (!file)
    return damaged("its plan cannot be read");
  const Requirements &wanted = file->requirements;
  if (Status status = wanted.check(chooseDevice(*file, options)); !status) {
    std::string reason = status.error().message, name = "'" + wanted.target;
    bool namesTarget = reason.find("code for " + name) != std::string::npos;
    return Error{namesTarget
                     ? reason
                     : "it was compiled for " + name + "', and " + reason};
  }
  Status status = mapKernels(file->plan);
  if (status)
    status =
        attachWeights(file->plan, mapped, index.size(), options.trustsWeights);
  if (!status)
    return status.error();
  if (status = file->plan.verify(); !status)
    return damaged(status.error().message);
  return std::move(*file);
}

} // namespace

bool isProgramFile(const std::string &path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error))
    return false;
  // Without the line ends, so that a file with others is called damaged.
  std::string start(8, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return format::kMagic.starts_with(start);
}

Result<ProgramFile> readProgram(const std::string &path,
                                const LoadOptions &options) {
  std::error_code error;
  if (std::filesystem::exists(path, error) &&
      !std::filesystem::is_regular_file(path, error))
    return refuse(path, {"it is not a regular file"});
  Result<os::MappedFile> mapped = os::mapFile(path);
  if (!mapped)
    return mapped.error();
  Result<ProgramFile> file = decode(*mapped, options);
  if (!file)
    return refuse(path, file.error());
  return file;
}

Result<LoadedProgram> loadProgram(const std::string &path,
                                  const LoadOptions &options) {
  Result<ProgramFile> file = readProgram(path, options);
  if (!file)
    return file.error();
  std::string name = chooseDevice(*file, options);
  Result<std::unique_ptr<Device>> device = openDevice(name, options.threads);
  if (!device)
    return refuse(path, device.error());
  Result<std::unique_ptr<Program>> program = (*device)->load(file->plan);
  if (!program)
    return refuse(path, program.error());
  return LoadedProgram{std::move(*file), name, std::move(*device),
                       std::move(*program)};
}

} // namespace luminal::runtime
