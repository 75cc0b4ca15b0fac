// A whole driver from the few functions of a plugin.

#include "PluginDriver.h"

#include "../DriverSupport.h"

#include <algorithm>
#include <chrono>
#include <mutex>

namespace luminal::runtime {
namespace {

using Space = Operand::Space;
/// The plugin's memory or code. It keeps the device open.
using Handle = std::shared_ptr<void>;

/// An open device, to which it makes one call at a time.
class Connection : public std::enable_shared_from_this<Connection> {
public:
  Connection(const LuminalDevicePlugin &plugin, void *device)
      : plugin(plugin), device(device) {}
  Connection(const Connection &) = delete;
  Connection &operator=(const Connection &) = delete;
  ~Connection() { plugin.close(device); }

  Result<Handle> allocate(size_t bytes, const std::string &what) {
    std::scoped_lock lock(mutex);
    void *memory = nullptr;
    if (const char *fault =
            plugin.allocate(device, std::max<size_t>(bytes, 1), &memory))
      return Error{what + " of " + std::to_string(bytes) +
                   " bytes does not fit on " + check(fault).error().message};
    return own(memory, plugin.release);
  }

  /// A tensor with the elements of `value`, or with zeros.
  Result<Handle> store(const TensorType &type, const Tensor *value) {
    if (!type.isValid())
      return Error{"a tensor of " + type.toString() +
                   " does not fit in the device's memory"};
    Result<Handle> memory = allocate(type.bytes(), "a tensor");
    if (!memory)
      return memory;
    Status status = value
                        ? write({memory->get(), 0, type.bytes()}, value->data())
                        : fill(*memory, type.bytes(), 0);
    return status ? memory : status.error();
  }

  Status fill(const Handle &memory, size_t bytes, uint8_t value) {
    std::vector<uint8_t> block(std::min<size_t>(bytes, 1 << 20), value);
    Status status;
    for (size_t done = 0; status && done < bytes; done += block.size())
      status = write({memory.get(), done, std::min(block.size(), bytes - done)},
                     block.data());
    return status;
  }

  Status read(LuminalOperand from, void *to) {
    std::scoped_lock lock(mutex);
    return check(from.bytes ? plugin.read(device, from, to) : nullptr);
  }

  Result<Handle> compile(const Kernel &kernel) {
    const auto &[instructions] =
        *static_cast<const PluginKernel *>(kernel.code.get());
    std::scoped_lock lock(mutex);
    void *code = nullptr;
    if (const char *fault = plugin.compile(device, instructions.data(),
                                           instructions.size(), &code))
      return check(fault).error();
    return own(code, plugin.discard, kernel.code);
  }

  /// A launch, with its operands in the plugin's form. It is skipped if it has
  /// no code.
  struct Step {
    Handle code;
    std::vector<LuminalOperand> operands;
  };

  /// Calls `bind` and runs the steps, with no other call between.
  template <typename Bind>
  Status run(std::span<const Step> steps, std::span<double> seconds,
             Bind bind) {
    using Clock = std::chrono::steady_clock;
    std::scoped_lock lock(mutex);
    bind();
    Status status;
    for (size_t i = 0; status && i < steps.size(); ++i) {
      const auto &[code, operands] = steps[i];
      Clock::time_point start = Clock::now();
      // The plugin may use null as a handle.
      if (code.use_count() != 0)
        status = check(plugin.launch(device, code.get(), operands.data(),
                                     operands.size()));
      if (!status || seconds.empty())
        continue;
      status = finish();
      seconds[i] = std::chrono::duration<double>(Clock::now() - start).count();
    }
    Status finished = finish();
    return status ? finished : status;
  }

private:
  Status check(const char *fault) const {
    if (fault)
      return Error{"device '" + std::string(plugin.name) + "': " + fault};
    return {};
  }

  Status finish() const {
    return check(plugin.finish ? plugin.finish(device) : nullptr);
  }

  Status write(LuminalOperand to, const void *from) {
    std::scoped_lock lock(mutex);
    return check(to.bytes ? plugin.write(device, to, from) : nullptr);
  }

  /// `source` outlives the plugin's object.
  Handle own(void *object, void (*destroy)(void *, void *),
             const std::shared_ptr<const void> &source = nullptr) {
    return {object, [self = shared_from_this(), destroy, source](void *object) {
              std::scoped_lock lock(self->mutex);
              destroy(self->device, object);
            }};
  }

  const LuminalDevicePlugin &plugin;
  void *device;
  std::mutex mutex;
};

class PluginBuffer : public Buffer {
public:
  PluginBuffer(TensorType type, std::shared_ptr<Connection> connection,
               Handle memory)
      : Buffer(std::move(type)), connection(std::move(connection)),
        memory(std::move(memory)) {}

  Result<Tensor> download() const override {
    Result<Tensor> tensor = Tensor::allocate(type());
    if (!tensor)
      return tensor;
    Status status =
        connection->read({memory.get(), 0, tensor->bytes()}, tensor->data());
    return status ? tensor : status.error();
  }

  const std::shared_ptr<Connection> connection;
  const Handle memory;
};

class PluginProgram : public Program {
public:
  explicit PluginProgram(std::shared_ptr<Connection> connection)
      : connection(std::move(connection)) {}

  Status prepare(const Plan &plan) {
    inputTypes = plan.inputs;
    resultTypes = plan.results;
    arenaSize = plan.arenaBytes;
    Result<Handle> memory = connection->allocate(arenaSize, "the arena");
    if (!memory)
      return memory.error();
    arena = *memory;
    return {};
  }

  void append(const Launch &launch, Handle code,
              std::span<const Handle> constants) {
    Connection::Step &step =
        steps.emplace_back(Connection::Step{std::move(code)});
    for (const Operand &operand : launch.operands) {
      LuminalOperand place = {nullptr, operand.offset, operand.bytes};
      if (operand.space == Space::Arena)
        place = {arena.get(), operand.index + operand.offset, operand.bytes};
      else if (operand.space == Space::Constant)
        place.memory = held.emplace_back(constants[operand.index]).get();
      else
        late.push_back({steps.size() - 1, step.operands.size(), operand});
      step.operands.push_back(place);
    }
  }

  Status run(const Buffers &inputs, const Buffers &results,
             std::span<double> seconds) override {
    auto findFault = [&](const Buffer *buffer) {
      const auto *own = dynamic_cast<const PluginBuffer *>(buffer);
      return own && own->connection == connection ? nullptr : kNotOnDevice;
    };
    Status status = checkBuffers("input", inputs, inputTypes, findFault);
    if (status)
      status = checkBuffers("result", results, resultTypes, findFault);
    if (status)
      status = checkTimes(seconds, steps.size());
    if (!status)
      return status;
    for (size_t i = 0; i < results.size(); ++i)
      if (results[i]->type().bytes() != 0 &&
          std::ranges::count(inputs, results[i]) +
              std::ranges::count(std::span(results).first(i), results[i]))
        return overlapError(i);
    return connection->run(steps, seconds, [&] {
      for (const auto &[step, position, operand] : late) {
        const Buffers &given = operand.space == Space::Input ? inputs : results;
        steps[step].operands[position].memory =
            static_cast<const PluginBuffer &>(*given[operand.index])
                .memory.get();
      }
    });
  }

  size_t arenaBytes() const override { return arenaSize; }

  Status poisonArena() override {
    return connection->fill(arena, arenaSize, 0xff);
  }

private:
  /// An operand whose memory each call gives.
  struct LateOperand {
    size_t step, position;
    Operand operand;
  };

  std::shared_ptr<Connection> connection;
  std::vector<TensorType> inputTypes, resultTypes;
  Handle arena;
  size_t arenaSize = 0;
  std::vector<Connection::Step> steps;
  std::vector<LateOperand> late;
  std::vector<Handle> held;
};

class PluginDevice : public Device {
public:
  explicit PluginDevice(std::shared_ptr<Connection> connection)
      : connection(std::move(connection)) {}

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
    Result<std::vector<Handle>> code = compileKernels(plan);
    if (!code)
      return code.error();
    ConstantTable<Handle> constants(plan);
    Status status = constants.fill(
        parameters,
        [&](const TensorType &type, const Tensor *value) {
          return connection->store(type, value);
        },
        [&](size_t i) {
          const Launch &launch = plan.loadLaunches[i];
          PluginProgram once(connection);
          once.append(launch, (*code)[launch.kernel], constants.get());
          return once.run({}, {}, {});
        });
    auto program = std::make_unique<PluginProgram>(connection);
    if (status)
      status = program->prepare(plan);
    if (!status)
      return status.error();
    for (const Launch &launch : plan.launches)
      program->append(launch, (*code)[launch.kernel], constants.get());
    return program;
  }

private:
  /// Those that are never launched, or have no tasks, get no code.
  Result<std::vector<Handle>> compileKernels(const Plan &plan) {
    std::vector<size_t> operands(plan.kernels.size(), SIZE_MAX);
    for (const auto *launches : {&plan.loadLaunches, &plan.launches})
      for (const auto &[kernel, given] : *launches)
        operands[kernel] = std::min(operands[kernel], given.size());
    std::vector<Handle> code(plan.kernels.size());
    for (size_t i = 0; i < code.size(); ++i) {
      const Kernel &kernel = plan.kernels[i];
      if (operands[i] == SIZE_MAX || kernel.tasks == 0)
        continue;
      if (Status status = static_cast<const PluginKernel *>(kernel.code.get())
                              ->verify(operands[i]);
          !status)
        return Error{"in kernel '" + kernel.name + "', " +
                     status.error().message};
      Result<Handle> compiled = connection->compile(kernel);
      if (!compiled)
        return compiled.error();
      code[i] = std::move(*compiled);
    }
    return code;
  }

  Result<std::shared_ptr<Buffer>> makeBuffer(const TensorType &type,
                                             const Tensor *value) {
    Result<Handle> memory = connection->store(type, value);
    if (!memory)
      return memory.error();
    return std::make_shared<PluginBuffer>(type, connection, *memory);
  }

  std::shared_ptr<Connection> connection;
};

} // namespace

Result<std::unique_ptr<Device>>
openPluginDevice(const LuminalDevicePlugin &plugin, int64_t threads) {
  void *device = nullptr;
  if (const char *fault = plugin.open(threads, &device))
    return Error{"device '" + std::string(plugin.name) +
                 "' is not available: " + fault};
  return std::make_unique<PluginDevice>(
      std::make_shared<Connection>(plugin, device));
}

} // namespace luminal::runtime
