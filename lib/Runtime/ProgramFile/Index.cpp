// The index of a program file. A number takes 64 bits, and a list or a string
// follows its length. One description of each type serves both directions, so
// any change to one needs a new `kProgramFileVersion`.

#include "Format.h"

#include "../DriverSupport.h"
#include "Luminal/Runtime/CpuImage.h"
#include "Luminal/Runtime/Plugin.h"

namespace luminal::runtime::format {
namespace {

using Driver = Requirements::Driver;
using Source = Constant::Source;

/// Writes what it is given, or if it has an index reads into it.
class Archive {
public:
  Archive() = default;
  explicit Archive(std::string_view index) : unread(index), reads(true) {}

  template <typename... Values>
  void operator()(Values &...values) {
    (transfer(values), ...);
  }

  std::string takeWritten() { return std::move(written); }
  bool isComplete() const { return !failed && unread.empty(); }

private:
  void bytes(void *data, size_t size) {
    if (!reads)
      written.append(static_cast<const char *>(data), size);
    else if (require(size <= unread.size()))
      unread.remove_prefix(unread.copy(static_cast<char *>(data), size));
  }

  bool require(bool condition) {
    failed |= !condition;
    return !failed;
  }

  template <std::integral Number>
  void transfer(Number &number) {
    auto word = static_cast<uint64_t>(number);
    bytes(&word, sizeof(word));
    number = static_cast<Number>(word);
    require(static_cast<uint64_t>(number) == word);
  }

  template <typename Enum>
  void choice(Enum &value, Enum last) {
    auto number = static_cast<uint64_t>(value);
    transfer(number);
    if (require(number <= static_cast<uint64_t>(last)))
      value = static_cast<Enum>(number);
  }

  /// A string or a list of numbers, as it lies in memory.
  template <typename Packed>
  void packed(Packed &values) {
    size_t size = values.size(), width = sizeof(values[0]);
    transfer(size);
    if (!require(!reads || size <= unread.size() / width))
      return;
    values.resize(size);
    bytes(values.data(), size * width);
  }

  void transfer(std::string &text) { packed(text); }

  /// It grows as it is read, whatever length the index claims.
  template <typename T>
  void transfer(std::vector<T> &list) {
    size_t size = list.size();
    transfer(size);
    for (size_t i = 0; i < size && !failed; ++i)
      transfer(reads ? list.emplace_back() : list[i]);
  }

  void transfer(std::array<uint32_t, 3> &sizes) {
    (*this)(sizes[0], sizes[1], sizes[2]);
  }

  void transfer(std::pair<std::string, std::string> &entry) {
    (*this)(entry.first, entry.second);
  }

  void transfer(TensorType &type) {
    choice(type.element, ElementType::UI64);
    transfer(type.shape);
    require(type.isValid());
  }

  void transfer(Constant &constant) {
    bool isWeight = constant.source == Source::Value;
    (*this)(constant.type, isWeight);
    constant.source = isWeight ? Source::Value : Source::Computed;
  }

  void transfer(Operand &operand) {
    choice(operand.space, Operand::Space::Arena);
    (*this)(operand.index, operand.bytes, operand.offset);
  }

  void transfer(Launch &launch) { (*this)(launch.kernel, launch.operands); }

  void transfer(CpuImage::Import &entry) { (*this)(entry.offset, entry.name); }

  void transfer(CpuImage &image) {
    (*this)(image.bytes, image.entry, image.imports);
  }

  void transfer(SpirvKernel &kernel) {
    packed(kernel.words);
    (*this)(kernel.groups, kernel.threads, kernel.subgroupSize,
            kernel.sharedBytes);
  }

  void transfer(TensorMap &map) {
    (*this)(map.operand, map.offset, map.elementBytes, map.sizes, map.strides,
            map.box, map.swizzleBytes);
  }

  void transfer(CudaKernel &kernel) {
    (*this)(kernel.ptx, kernel.groups, kernel.threads, kernel.sharedBytes,
            kernel.maps);
  }

  void transfer(LuminalInstruction &instruction) {
    choice(instruction.op, LuminalOpEnd);
    choice(instruction.element, LuminalUI64);
    (*this)(instruction.a, instruction.b, instruction.c);
    bytes(&instruction.value, sizeof(instruction.value));
  }

  void transfer(PluginKernel &kernel) { transfer(kernel.instructions); }

  template <typename Code, typename Held>
  void code(std::shared_ptr<const Held> &held) {
    auto own =
        reads ? std::make_shared<Code>()
              : std::make_shared<Code>(*static_cast<const Code *>(held.get()));
    transfer(*own);
    held = own;
  }

  void transfer(Kernel &kernel) {
    (*this)(kernel.name, kernel.tasks, kernel.grain, kernel.scratchBytes);
    // The scratch memory of all threads must have a size that can be counted.
    require(kernel.scratchBytes < size_t{1} << 48);
    switch (driver) {
    case Driver::Cpu:
      return code<CpuImage>(kernel.image);
    case Driver::Vulkan:
      return code<SpirvKernel>(kernel.code);
    case Driver::Cuda:
      return code<CudaKernel>(kernel.code);
    case Driver::Plugin:
      return code<PluginKernel>(kernel.code);
    }
  }

  void transfer(Requirements &wanted) {
    choice(wanted.driver, Driver::Plugin);
    driver = wanted.driver;
    VulkanFeatures &vulkan = wanted.vulkan;
    (*this)(wanted.target, wanted.processor, wanted.features,
            wanted.subgroupSize, wanted.groupThreads, wanted.groupSharedBytes,
            vulkan.hasF64, vulkan.hasI64, vulkan.preservesSpecials,
            vulkan.roundsToNearest, vulkan.matrices);
  }

  void transfer(ProgramFile &file) {
    std::vector<std::pair<std::string, std::string>> metadata(
        file.metadata.begin(), file.metadata.end());
    Plan &plan = file.plan;
    (*this)(file.requirements, plan.inputs, plan.results, file.inputNames,
            file.resultNames, metadata, plan.constants, plan.kernels,
            plan.loadLaunches, plan.launches, plan.arenaBytes);
    file.metadata.insert(metadata.begin(), metadata.end());
    require(file.inputNames.size() == plan.inputs.size() &&
            file.resultNames.size() == plan.results.size());
  }

  std::string written;
  std::string_view unread;
  bool reads = false, failed = false;
  Driver driver = Driver::Cpu;
};

} // namespace

std::optional<std::string> encodeIndex(ProgramFile file) {
  Archive archive;
  archive(file);
  if (!archive.isComplete())
    return std::nullopt;
  return archive.takeWritten();
}

std::optional<ProgramFile> decodeIndex(std::string_view index) {
  Archive archive(index);
  ProgramFile file;
  archive(file);
  if (!archive.isComplete())
    return std::nullopt;
  return file;
}

std::optional<Layout> Layout::of(const Plan &plan, size_t indexBytes) {
  Layout layout;
  uint64_t end = sizeof(Header) + indexBytes, weights = 0;
  for (const Constant &constant : plan.constants) {
    layout.offsets.push_back(roundUp(end, kAlignment));
    if (constant.source != Source::Value)
      continue;
    end = layout.offsets.back() + constant.type.bytes();
    ++weights;
    if (end >= uint64_t{1} << 62)
      return std::nullopt;
  }
  layout.checksumsOffset = end;
  layout.fileBytes = end + weights * sizeof(uint64_t);
  return layout;
}

} // namespace luminal::runtime::format
