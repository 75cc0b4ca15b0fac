// The cards that the simulator plays, and launches on them.

#include "Device.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

using namespace ptx;

// The last is as recorded; the others follow NVIDIA's data sheets.
static constexpr Card cards[] = {
    {"Simulated T4", 75, 40, 1590000, 5001000, 256, 4 << 20, 1024, 16, 65536, 0,
     16ULL << 30},
    {"Simulated A100", 80, 108, 1410000, 1593000, 5120, 40 << 20, 2048, 32,
     167936, 1024, 80ULL << 30},
    {"Simulated A10", 86, 72, 1695000, 6251000, 384, 6 << 20, 1536, 16, 102400,
     1024, 24ULL << 30},
    {"Simulated L4", 89, 58, 2040000, 6251000, 192, 48 << 20, 1536, 24, 102400,
     1024, 24ULL << 30},
    {"Simulated H100", 90, 132, 1980000, 2619000, 5120, 50 << 20, 2048, 32,
     233472, 1024, 85017493504}};

static std::string getVariable(const char *name, const char *otherwise) {
  const char *value = std::getenv(name);
  return value && *value ? value : otherwise;
}

Device &Device::get() {
  // Never destroyed, since callers free their memory as the process ends.
  static auto *device = new Device;
  return *device;
}

void Device::reset() {
  std::string name = getVariable("LUMINAL_SIMULATED_GPU", "sm_90a");
  const Card *found =
      std::find_if(std::begin(cards), std::end(cards), [&](const Card &each) {
        return (name == "sm_90a" ? "sm_90" : name) ==
               "sm_" + std::to_string(each.capability);
      });
  if (found == std::end(cards))
    throw Error{NoDevice, name == "none"
                              ? ""
                              : "LUMINAL_SIMULATED_GPU is not sm_75, sm_80, "
                                "sm_86, sm_89, sm_90a or none"};
  auto getNumber = [](const char *variable) {
    return std::strtoul(getVariable(variable, "0").c_str(), nullptr, 10);
  };
  card = *found;
  if (int cores = getNumber("LUMINAL_SIMULATED_CORES"); cores > 0)
    card.cores = cores;
  seed = getNumber("LUMINAL_SIMULATOR_SEED");
  countsPath = getVariable("LUMINAL_SIMULATOR_COUNTS", "");
  context = std::make_unique<Context>();
}

void Device::expectStarted() const {
  if (process != getpid())
    throw Error{NotInitialized};
}

Context &Device::enter() {
  expectStarted();
  if (getContextStack().empty() || !retains)
    throw Error{InvalidContext, "no context is current"};
  context->throwFault();
  return *context;
}

std::vector<void *> &ptx::getContextStack() {
  // Never destroyed, as the device.
  static thread_local auto *stack = new std::vector<void *>;
  return *stack;
}

void ptx::report(const Error &error) {
  if (!error.message.empty())
    std::fprintf(stderr, "PTX simulator: %s\n", error.message.c_str());
}

Result ptx::guard(const std::function<void(Device &)> &body) {
  Device &device = Device::get();
  // A fork may have copied the lock while another thread held it.
  if (int process = device.process; process && process != getpid())
    return NotInitialized;
  std::lock_guard lock(device.mutex);
  try {
    body(device);
    return Success;
  } catch (const Error &error) {
    report(error);
    return error.result;
  } catch (const std::bad_alloc &) {
    return OutOfMemory;
  }
}

unsigned ptx::getMaxThreads(const Entry &entry) {
  if (auto bound = entry.maxThreads ? entry.maxThreads : entry.requiredThreads)
    return std::min<uint64_t>(getVolume(*bound), 1024);
  // Registers are not allocated here, so `.maxnreg` is taken to be reached.
  return std::min(512 / ((std::max(entry.maxRegisters, 8U) + 7) & ~7U) * 128,
                  1024U);
}

/// Appends one line of JSON.
static void writeCounts(const std::string &path, const Launch &launch,
                        const Counts &counts,
                        const std::map<std::string_view, uint64_t> &opcodes) {
  std::string line = R"({"version": 1, "kernel": ")" +
                     std::string(launch.kernel->entry->name) + '"';
  auto add = [&](std::string_view name, uint64_t value) {
    line.append(line.ends_with('{') ? "\"" : ", \"")
        .append(name)
        .append("\": ")
        .append(std::to_string(value));
  };
  add("blocks", getVolume(launch.grid));
  add("threads", getVolume(launch.threads));
  add("load_requests", counts.loads.requests);
  add("load_bytes", counts.loads.bytes);
  add("load_sectors", counts.loads.sectors);
  add("store_requests", counts.stores.requests);
  add("store_bytes", counts.stores.bytes);
  add("store_sectors", counts.stores.sectors);
  add("bulk_bytes", counts.bulkBytes);
  add("shared_requests", counts.sharedRequests);
  add("bank_conflicts", counts.bankConflicts);
  add("multiply_adds", counts.multiplyAdds);
  line += R"(, "opcodes": {)";
  for (auto [opcode, count] : opcodes)
    add(opcode, count);
  line += "}}\n";
  // One write keeps the lines of several processes apart.
  std::FILE *file = std::fopen(path.c_str(), "a");
  bool isWritten = file && write(fileno(file), line.data(), line.size()) ==
                               ssize_t(line.size());
  if (file)
    std::fclose(file);
  if (!isWritten)
    throw Error{LaunchFailed, "cannot append to " + path};
}

/// Returns a time that only grows with the work; it is no estimate of speed.
static double execute(const Launch &launch) {
  Device &device = Device::get();
  const Kernel &kernel = *launch.kernel;
  Counts counts = run(launch, device.context->heap,
                      device.seed + device.context->launches++);
  std::map<std::string_view, uint64_t> opcodes;
  uint64_t work = 4 * (counts.loads.sectors + counts.stores.sectors) +
                  counts.bulkBytes / 8 + counts.sharedRequests +
                  counts.bankConflicts + counts.multiplyAdds / 512;
  for (size_t i = 0; i < kernel.starts.size(); ++i) {
    uint64_t count = counts.executions[kernel.starts[i]];
    work += count;
    if (count && !device.countsPath.empty())
      opcodes[kernel.entry->statements[i].opcode] += count;
  }
  if (!device.countsPath.empty())
    writeCounts(device.countsPath, launch, counts, opcodes);
  return 2000 + double(work) /
                    std::min<double>(getVolume(launch.grid), device.card.cores);
}

Submission ptx::prepareLaunch(Function *handle, Extents grid, Extents threads,
                              unsigned sharedBytes, void **parameters,
                              void **extra) {
  std::shared_ptr<Function> function =
      Device::get().context->functions.get(handle);
  const Kernel &kernel = function->kernel;
  const Entry &entry = *kernel.entry;
  expect(getVolume(grid) && grid[0] <= INT32_MAX &&
             std::max(grid[1], grid[2]) <= 65535,
         "the grid is empty or too large");
  expect(getVolume(threads) && std::max(threads[0], threads[1]) <= 1024 &&
             threads[2] <= 64 && getVolume(threads) <= 1024,
         "the block is empty or too large");
  expect(threads == entry.requiredThreads.value_or(threads) &&
             getVolume(threads) <=
                 getVolume(entry.maxThreads.value_or(threads)),
         "the block is against the kernel's .reqntid or .maxntid");
  expect(sharedBytes <= function->dynamicSharedLimit,
         "there is more dynamic shared memory than the function allows");
  if (getVolume(threads) > getMaxThreads(entry))
    throw Error{LaunchOutOfResources, "the block needs too many registers"};
  if (extra)
    throw Error{NotSupported, "the simulator does not know a launch's `extra`"};
  expect(parameters || entry.parameters.empty(), "the parameters are missing");

  Launch launch{&kernel, grid, threads, sharedBytes,
                std::vector<uint8_t>(kernel.parameterBytes)};
  for (size_t i = 0; i < entry.parameters.size(); ++i)
    std::memcpy(&launch.parameters[kernel.parameterOffsets[i]], parameters[i],
                entry.parameters[i].bytes);
  return [launch, owner = std::weak_ptr(function)](Stream &stream) {
    if (owner.expired())
      throw Error{InvalidHandle, "the module of a graph's kernel was unloaded"};
    stream.enqueue([launch] { return execute(launch); });
  };
}
