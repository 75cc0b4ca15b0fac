// What all drivers share, and the list of them.

#include "Luminal/Runtime/Driver.h"

#include "CpuDriver.h"
#include "Cuda/CudaDriver.h"
#include "DriverSupport.h"
#include "Luminal/Runtime/OS.h"
#include "Plugin/PluginDriver.h"
#include "Vulkan/VulkanDriver.h"

#include <charconv>

namespace luminal::runtime {
namespace {

using Space = Operand::Space;

bool fits(const Plan &plan, const Operand &operand) {
  auto [space, index, length, offset] = operand;
  size_t bytes = offset + length;
  if (bytes < length)
    return false;
  switch (space) {
  case Space::Input:
    return index < plan.inputs.size() && bytes <= plan.inputs[index].bytes();
  case Space::Result:
    return index < plan.results.size() && bytes <= plan.results[index].bytes();
  case Space::Constant:
    return index < plan.constants.size() &&
           bytes <= plan.constants[index].type.bytes();
  case Space::Arena:
    return index <= plan.arenaBytes && bytes <= plan.arenaBytes - index;
  }
  return false;
}

/// What is wrong with the launch, or null.
const char *findFault(const Plan &plan, const Launch &launch, bool atLoad) {
  if (launch.kernel >= plan.kernels.size() || launch.operands.empty())
    return "has no kernel or no result";
  const Kernel &kernel = plan.kernels[launch.kernel];
  if (!kernel.code || kernel.tasks < 0 || kernel.grain < 1)
    return "has a kernel that cannot run";
  for (const Operand &operand : launch.operands) {
    if (!fits(plan, operand))
      return "has an operand outside its buffer";
    if (atLoad && operand.space != Space::Constant)
      return "has an operand that is no constant";
  }
  const Operand &result = launch.operands.back();
  bool writable =
      atLoad ? plan.constants[result.index].source == Constant::Source::Computed
             : result.space == Space::Result || result.space == Space::Arena;
  return writable ? nullptr : "writes to what it may only read";
}

/// The results of `function` on each of `items`, or the first error.
template <typename T, typename Items, typename Function>
Result<std::vector<T>> mapAll(const Items &items, Function function) {
  std::vector<T> values;
  for (const auto &item : items) {
    Result<T> value = function(item);
    if (!value)
      return value.error();
    values.push_back(std::move(*value));
  }
  return values;
}

} // namespace

Status Plan::verify() const {
  if (arenaBytes >= size_t{1} << 62)
    return Error{"the arena of " + std::to_string(arenaBytes) +
                 " bytes does not fit in memory"};
  for (const Constant &constant : constants)
    if (constant.source == Constant::Source::Value &&
        constant.value.type() != constant.type)
      return Error{"a constant of the plan is not of its declared type"};
  for (bool atLoad : {true, false}) {
    const std::vector<Launch> &list = atLoad ? loadLaunches : launches;
    for (size_t i = 0; i < list.size(); ++i)
      if (const char *fault = findFault(*this, list[i], atLoad))
        return Error{(atLoad ? "load-time launch " : "launch ") +
                     std::to_string(i) + " " + fault};
  }
  return {};
}

std::optional<size_t> parseDeviceNumber(std::string_view name,
                                        std::string_view driver) {
  size_t colon = name.find(':'), number = 0;
  if (name.substr(0, colon) != driver)
    return std::nullopt;
  if (colon == std::string_view::npos)
    return number;
  const char *end = name.data() + name.size();
  auto [last, error] = std::from_chars(name.data() + colon + 1, end, number);
  if (error != std::errc() || last != end)
    return std::nullopt;
  return number;
}

Result<Tensor> givenValue(const Constant &constant,
                          std::span<const Tensor> parameters) {
  if (constant.source == Constant::Source::Value)
    return constant.value;
  std::string name = "parameter " + std::to_string(constant.parameter);
  if (constant.parameter >= parameters.size())
    return Error{name + " is missing"};
  const Tensor &given = parameters[constant.parameter];
  if (given.type() != constant.type)
    return Error{name + " is " + given.type().toString() + ", and should be " +
                 constant.type.toString()};
  return given;
}

std::vector<DeviceInfo> listDevices() {
  int64_t cpus = os::usableCpus();
  std::vector<DeviceInfo> devices = {
      {"cpu", "this machine's processor, with " + std::to_string(cpus) +
                  (cpus == 1 ? " thread" : " threads")}};
  for (const auto &gpus : {cuda::listDevices(cuda::Api::ofSystem()),
                           vulkan::listDevices(vulkan::Adapters::ofSystem())})
    devices.insert(devices.end(), gpus.begin(), gpus.end());
  for (const auto &[path, plugin] : listDevicePlugins())
    devices.push_back({plugin->name, plugin->description});
  return devices;
}

Result<std::unique_ptr<Device>> openDevice(std::string_view name,
                                           int64_t threads) {
  int64_t cpus = os::usableCpus();
  threads = threads > 0 ? std::min(threads, cpus) : cpus;
  if (name == "cpu")
    return createCpuDevice(threads);
  if (isCudaDeviceName(name))
    return cuda::openDevice(cuda::Api::ofSystem(), name, threads);
  if (isVulkanDeviceName(name))
    return vulkan::openDevice(vulkan::Adapters::ofSystem(), name, threads);
  if (const LuminalDevicePlugin *plugin = findDevicePlugin(name))
    return openPluginDevice(*plugin, threads);
  return Error{"device '" + std::string(name) + "' is not available"};
}

Result<Buffers> uploadAll(Device &device, std::span<const Tensor> tensors) {
  return mapAll<std::shared_ptr<Buffer>>(
      tensors, [&](const Tensor &tensor) { return device.upload(tensor); });
}

Result<Buffers> allocateAll(Device &device, std::span<const TensorType> types) {
  return mapAll<std::shared_ptr<Buffer>>(
      types, [&](const TensorType &type) { return device.allocate(type); });
}

Result<std::vector<Tensor>> downloadAll(const Buffers &buffers) {
  return mapAll<Tensor>(buffers,
                        [](const auto &buffer) { return buffer->download(); });
}

Result<std::vector<Tensor>> call(Device &device, Program &program,
                                 const Plan &plan,
                                 std::span<const Tensor> inputs) {
  Result<Buffers> uploaded = uploadAll(device, inputs);
  if (!uploaded)
    return uploaded.error();
  Result<Buffers> results = allocateAll(device, plan.results);
  if (!results)
    return results.error();
  if (Status status = program.run(*uploaded, *results); !status)
    return status.error();
  return downloadAll(*results);
}

} // namespace luminal::runtime
