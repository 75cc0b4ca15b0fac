#include "VulkanDriver.h"

#include "../DriverSupport.h"
#include "Sequence.h"

#include <algorithm>

namespace luminal::runtime::vulkan {
namespace {

class VulkanBuffer : public Buffer {
public:
  VulkanBuffer(TensorType type, std::shared_ptr<Memory> memory,
               SharedAllocation allocation)
      : Buffer(std::move(type)), memory(std::move(memory)),
        allocation(std::move(allocation)) {}

  Result<Tensor> download() const override {
    Result<Tensor> tensor = Tensor::allocate(type());
    if (!tensor)
      return tensor;
    if (Status status = memory->read(*allocation, tensor->as<std::byte>());
        !status)
      return status.error();
    return tensor;
  }

  const std::shared_ptr<Memory> memory;
  const SharedAllocation allocation;
};

class VulkanProgram : public Program {
public:
  VulkanProgram(const Plan &plan, const std::shared_ptr<Memory> &memory)
      : sequence(memory), memory(memory), inputTypes(plan.inputs),
        resultTypes(plan.results),
        given(inputTypes.size() + resultTypes.size()) {}

  Status run(const Buffers &inputs, const Buffers &results,
             std::span<double> seconds) override {
    auto findFault = [&](const Buffer *buffer) -> const char * {
      const auto *own = dynamic_cast<const VulkanBuffer *>(buffer);
      if (own && own->memory == memory)
        return nullptr;
      return own && !own->memory->connection->checkAlive()
                 ? "was lost with its device"
                 : kNotOnDevice;
    };
    Status status = memory->connection->checkAlive();
    if (status)
      status = checkBuffers("input", inputs, inputTypes, findFault);
    if (status)
      status = checkBuffers("result", results, resultTypes, findFault);
    if (status)
      status = checkTimes(seconds, sequence.size());
    if (!status)
      return status;

    std::scoped_lock lock(mutex);
    auto next = given.begin();
    for (const Buffers *buffers : {&inputs, &results}) {
      for (const std::shared_ptr<Buffer> &buffer : *buffers) {
        *next = static_cast<const VulkanBuffer &>(*buffer).allocation.get();
        if (buffers == &results && buffer->type().bytes() != 0 &&
            std::find(given.begin(), next, *next) != next)
          return overlapError(&buffer - results.data());
        ++next;
      }
    }
    return sequence.run(given, seconds);
  }

  size_t arenaBytes() const override { return sequence.arenaBytes(); }

  Status poisonArena() override {
    std::scoped_lock lock(mutex);
    return sequence.poison();
  }

  Sequence sequence;

private:
  std::shared_ptr<Memory> memory;
  std::vector<TensorType> inputTypes, resultTypes;
  std::mutex mutex;
  std::vector<const Allocation *> given;
};

/// All that goes with a lost device.
struct Session {
  Session(const std::shared_ptr<Connection> &connection, int64_t threads)
      : memory(std::make_shared<Memory>(connection)),
        pipelines(connection, threads) {}

  /// A tensor with the elements of `value`, or with zeros.
  Result<SharedAllocation> store(const TensorType &type,
                                 const Tensor *value) const {
    if (!type.isValid())
      return Error{"a tensor of " + type.toString() +
                   " does not fit in the device's memory"};
    Result<SharedAllocation> allocation =
        memory->allocate(type.bytes(), "a tensor");
    if (!allocation)
      return allocation;
    Status status = value ? memory->write(**allocation, value->as<std::byte>())
                          : memory->fill(**allocation, 0);
    if (!status)
      return status.error();
    return allocation;
  }

  Result<std::unique_ptr<Program>> load(const Plan &plan,
                                        std::span<const Tensor> parameters) {
    if (Status status = pipelines.checkLimits(plan); !status)
      return status.error();
    Result<std::vector<SharedPipeline>> atLoad =
        pipelines.get(plan, plan.loadLaunches);
    if (!atLoad)
      return atLoad.error();
    Result<std::vector<SharedPipeline>> inRuns =
        pipelines.get(plan, plan.launches);
    if (!inRuns)
      return inRuns.error();

    ConstantTable<SharedAllocation> constants(plan);
    Status status = constants.fill(
        parameters,
        [&](const TensorType &type, const Tensor *value) {
          return store(type, value);
        },
        [&](size_t i) {
          Sequence sequence(memory);
          Status prepared =
              sequence.prepare(plan, {&plan.loadLaunches[i], 1},
                               {&(*atLoad)[i], 1}, 0, constants.get());
          return prepared ? sequence.run({}, {}) : prepared;
        });
    auto program = std::make_unique<VulkanProgram>(plan, memory);
    if (status)
      status = program->sequence.prepare(plan, plan.launches, *inRuns,
                                         plan.arenaBytes, constants.get());
    if (!status)
      return status.error();
    return program;
  }

  std::shared_ptr<Memory> memory;
  PipelineCache pipelines;
};

class VulkanDevice : public Device {
public:
  VulkanDevice(const std::shared_ptr<Connection> &connection,
               std::string_view name, int64_t threads)
      : name(name), threads(threads),
        current(std::make_shared<Session>(connection, threads)) {}

  Result<std::shared_ptr<Buffer>> allocate(const TensorType &type) override {
    return makeBuffer(type, nullptr);
  }

  Result<std::shared_ptr<Buffer>> upload(const Tensor &tensor) override {
    return makeBuffer(tensor.type(), &tensor);
  }

  Result<std::unique_ptr<Program>>
  load(const Plan &plan, std::span<const Tensor> parameters) override {
    if (Status status = plan.verify(); !status)
      return status.error();
    Result<std::shared_ptr<Session>> session = getSession();
    if (!session)
      return session.error();
    return (*session)->load(plan, parameters);
  }

  void compileAhead(const Plan &plan) override {
    if (Result<std::shared_ptr<Session>> session = getSession())
      (*session)->pipelines.compileAhead(plan);
  }

private:
  Result<std::shared_ptr<Buffer>> makeBuffer(const TensorType &type,
                                             const Tensor *value) {
    Result<std::shared_ptr<Session>> session = getSession();
    if (!session)
      return session.error();
    Result<SharedAllocation> allocation = (*session)->store(type, value);
    if (!allocation)
      return allocation.error();
    return std::make_shared<VulkanBuffer>(type, (*session)->memory,
                                          *allocation);
  }

  /// Opens the device again if it was lost.
  Result<std::shared_ptr<Session>> getSession() {
    std::scoped_lock lock(mutex);
    const Connection &old = *current->memory->connection;
    if (old.checkAlive())
      return current;
    // A reset may have taken the physical device too, so all starts anew.
    Result<Adapter> adapter =
        Adapters::find(old.adapter.instance->loader).choose(name);
    if (!adapter ||
        adapter->description.fingerprint != old.adapter.description.fingerprint)
      return Error{"the device '" + old.adapter.description.name +
                   "' was lost, and has not come back"};
    Result<std::shared_ptr<Connection>> connection = Connection::open(*adapter);
    if (!connection)
      return connection.error();
    return current = std::make_shared<Session>(*connection, threads);
  }

  std::string name;
  int64_t threads;
  std::mutex mutex;
  std::shared_ptr<Session> current;
};

} // namespace

std::vector<DeviceInfo> listDevices(const Adapters &adapters) {
  constexpr std::array kKinds = {"discrete GPU", "integrated GPU",
                                 "virtual GPU", "device",
                                 "software on the CPU"};
  std::vector<DeviceInfo> devices;
  for (std::string driver : {"vulkan", "metal"}) {
    for (size_t index = 0;; ++index) {
      std::string name =
          index == 0 ? driver : driver + ":" + std::to_string(index);
      Result<Adapter> adapter = adapters.choose(name);
      if (!adapter)
        break;
      const VulkanDescription &device = adapter->description;
      devices.push_back({name, device.name + ", " +
                                   kKinds[static_cast<size_t>(device.kind)] +
                                   ", " + device.driver});
    }
  }
  return devices;
}

Result<std::unique_ptr<Device>>
openDevice(const Adapters &adapters, std::string_view name, int64_t threads) {
  Result<Adapter> adapter = adapters.choose(name);
  if (!adapter)
    return adapter.error();
  Result<std::shared_ptr<Connection>> connection = Connection::open(*adapter);
  if (!connection)
    return connection.error();
  return std::make_unique<VulkanDevice>(*connection, name, threads);
}

} // namespace luminal::runtime::vulkan
