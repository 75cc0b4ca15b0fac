// What every device offers: buffers, and programs loaded from launch plans.

#ifndef LUMINAL_RUNTIME_DRIVER_H
#define LUMINAL_RUNTIME_DRIVER_H

#include "Luminal/Runtime/Tensor.h"

#include <array>

namespace luminal::runtime {

/// Where a kernel's operand lies.
struct Operand {
  enum class Space : uint8_t { Input, Result, Constant, Arena };
  Space space = Space::Arena;
  /// A position in the plan's list of that space, or an offset into the arena.
  size_t index = 0;
  size_t bytes = 0;
  /// Where it starts within an input, a result or a constant.
  size_t offset = 0;
};

/// Runs the tasks from `begin` up to `end`. `operands` holds the addresses of
/// the inputs, then of the result.
using CpuFunction = void (*)(void *const *operands, void *scratch,
                             int64_t begin, int64_t end);

/// A kernel for Vulkan. Operand n is the storage buffer at binding n of set 0.
/// Each starts at a multiple of 16 bytes, and is bound in whole 32-bit words.
struct SpirvKernel {
  /// A module whose one entry point has the kernel's name.
  std::vector<uint32_t> words;
  std::array<uint32_t, 3> groups = {1, 1, 1};
  /// A workgroup is a row of whole subgroups of exactly this size.
  uint32_t threads = 1, subgroupSize = 1;
  uint32_t sharedBytes = 0;
};

/// How the copy engine sees an operand. Axes are listed innermost first, and
/// what lies beyond `sizes` reads as zero.
struct TensorMap {
  /// A position among the launch's operands, and the bytes to skip of it.
  uint32_t operand = 0;
  uint64_t offset = 0;
  uint32_t elementBytes = 2;
  std::vector<uint64_t> sizes;
  /// In bytes, for each axis but the first.
  std::vector<uint64_t> strides;
  /// The sizes of what one copy fetches.
  std::vector<uint32_t> box;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes = 0;
};

/// A kernel for CUDA. Its parameters are the address of each operand, which is
/// a multiple of 16, and then each of the `maps` by value.
struct CudaKernel {
  /// A module whose one entry point has the kernel's name.
  std::string ptx;
  std::array<uint32_t, 3> groups = {1, 1, 1};
  uint32_t threads = 1;
  /// All of it is dynamic.
  uint32_t sharedBytes = 0;
  std::vector<TensorMap> maps;
};

/// See CpuImage.h.
struct CpuImage;

/// Code whose tasks are independent, so that they may run in any order.
struct Kernel {
  std::string name;
  /// The code in the driver's own form. On the CPU it is a `CpuFunction`, with
  /// Vulkan a `SpirvKernel`, with CUDA a `CudaKernel`, and on a plugin's device
  /// a `PluginKernel`.
  std::shared_ptr<const void> code;
  int64_t tasks = 1;
  /// How many tasks a thread takes at once.
  int64_t grain = 1;
  /// Memory that each thread needs for itself.
  size_t scratchBytes = 0;
  /// For a CPU, the code as a file holds it. If this machine cannot run it,
  /// `code` is null.
  std::shared_ptr<const CpuImage> image;
};

struct Launch {
  /// A position in the plan's kernels.
  size_t kernel = 0;
  /// The inputs, then the result.
  std::vector<Operand> operands;
};

/// A tensor that never changes after the program is loaded.
struct Constant {
  enum class Source : uint8_t { Value, Parameter, Computed };
  Source source = Source::Computed;
  TensorType type;
  /// For `Value`. Without an owner it need only live until the load ends.
  Tensor value;
  /// For `Parameter`: a position among the parameters given to `load`.
  size_t parameter = 0;
};

/// Everything that a program does, known before it runs.
struct Plan {
  std::vector<TensorType> inputs, results;
  std::vector<Constant> constants;
  std::vector<Kernel> kernels;
  /// These run once, read constants and write the `Computed` ones.
  std::vector<Launch> loadLaunches;
  /// These run in order, in every run.
  std::vector<Launch> launches;
  /// Memory for the values between launches.
  size_t arenaBytes = 0;

  /// Checks that every operand lies within what it names.
  Status verify() const;
};

/// A tensor in a device's memory.
class Buffer {
public:
  explicit Buffer(TensorType type) : tensorType(std::move(type)) {}
  virtual ~Buffer() = default;
  const TensorType &type() const { return tensorType; }
  /// The elements on the host. On the CPU they are shared, not copied.
  virtual Result<Tensor> download() const = 0;

private:
  TensorType tensorType;
};
using Buffers = std::vector<std::shared_ptr<Buffer>>;

class Program {
public:
  virtual ~Program() = default;
  /// Runs the plan without allocating, and returns when it is done. Calls from
  /// several threads take turns. A result may overlap no other buffer of the
  /// call. Unless empty, `seconds` gets the time of each of the `launches`.
  virtual Status run(const Buffers &inputs, const Buffers &results,
                     std::span<double> seconds = {}) = 0;
  /// The plan's arena and the scratch memory of all threads.
  virtual size_t arenaBytes() const = 0;
  /// Sets every bit of that memory, so that a float read before it is written
  /// is NaN.
  virtual Status poisonArena() = 0;
};

/// Its buffers and programs may outlive it.
class Device {
public:
  virtual ~Device() = default;
  virtual Result<std::shared_ptr<Buffer>> allocate(const TensorType &type) = 0;
  /// On the CPU the buffer shares the tensor's elements.
  virtual Result<std::shared_ptr<Buffer>> upload(const Tensor &tensor) = 0;
  /// Allocates the arena and runs the `loadLaunches`. The program keeps only
  /// the constants that its runs read.
  virtual Result<std::unique_ptr<Program>>
  load(const Plan &plan, std::span<const Tensor> parameters = {}) = 0;
  /// If the driver compiles kernels, has it compile the plan's side by side, so
  /// that a later `load` finds them. That `load` reports any that failed.
  virtual void compileAhead(const Plan &plan) {}
};

struct DeviceInfo {
  std::string name, description;
};

/// The devices that are present.
std::vector<DeviceInfo> listDevices();
/// Opens a device by its name, such as `cpu`, with at most `threads` threads.
/// It never has more than the process has CPUs, and has that many if 0.
Result<std::unique_ptr<Device>> openDevice(std::string_view name,
                                           int64_t threads = 0);

Result<Buffers> uploadAll(Device &device, std::span<const Tensor> tensors);
Result<Buffers> allocateAll(Device &device, std::span<const TensorType> types);
Result<std::vector<Tensor>> downloadAll(const Buffers &buffers);

/// One run of `program`, which was loaded from `plan`, into new host tensors.
Result<std::vector<Tensor>> call(Device &device, Program &program,
                                 const Plan &plan,
                                 std::span<const Tensor> inputs);

} // namespace luminal::runtime

#endif
