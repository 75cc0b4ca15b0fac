#include "Sequence.h"

#include <algorithm>
#include <set>

namespace luminal::runtime::vulkan {

using Space = Operand::Space;

static void bindOperand(const Connection &connection, VkDescriptorSet set,
                        uint32_t binding, VkDescriptorBufferInfo buffer) {
  VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                             .dstSet = set,
                             .dstBinding = binding,
                             .descriptorCount = 1,
                             .descriptorType =
                                 VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                             .pBufferInfo = &buffer};
  connection.vk.vkUpdateDescriptorSets(connection.device, 1, &write, 0,
                                       nullptr);
}

/// Turns launches into steps, and gives each operand a place that can be bound.
class Sequence::Builder {
public:
  Builder(Sequence &sequence, const Plan &plan,
          std::span<const SharedAllocation> constants)
      : sequence(sequence), memory(*sequence.memory),
        device(sequence.connection.adapter.description), plan(plan),
        constants(constants) {
    sequence.places.resize(plan.inputs.size() + plan.results.size());
  }

  Status allocateArena(std::span<const Launch> launches, size_t bytes) {
    std::string name = "the arena of " + std::to_string(bytes) + " bytes";
    if (bytes > device.memoryBytes)
      return Error{name + " does not fit in the device's " +
                   std::to_string(device.memoryBytes)};
    Result<ArenaWindows> split = ArenaWindows::split(
        launches, bytes, device.allocationBytes, device.bufferAlignment);
    if (!split)
      return split.error();
    windows = std::move(*split);
    firstWindow = sequence.places.size();
    for (size_t size : windows.sizes()) {
      Result<SharedAllocation> window = memory.allocate(
          size, size == bytes ? "the arena" : "in " + name + ", a part");
      if (!window)
        return window.error();
      hold(*window);
      sequence.temporaries.push_back(*window);
    }
    return {};
  }

  Status addLaunch(const Launch &launch, size_t position,
                   const SharedPipeline &pipeline) {
    Step dispatch{
        .launch = position,
        .pipeline = pipeline,
        .groups = PipelineCache::codeOf(plan.kernels[launch.kernel]).groups};
    std::optional<Step> copyBack;
    size_t copies = 0;
    for (const Operand &operand : launch.operands) {
      bool isResult = &operand == &launch.operands.back();
      Result<Range> range = locate(operand, isResult);
      if (!range)
        return range.error();
      Range bound = *range;
      if (!isAligned(bound.offset)) {
        bound = reserveScratch(copies++, bound.bytes);
        if (isResult)
          copyBack = Step{{bound, *range}, position};
        else
          addStep({{*range, bound}, position});
      }
      bound.bytes = roundUp(bound.bytes, sizeof(uint32_t));
      dispatch.ranges.push_back(bound);
    }
    addStep(std::move(dispatch));
    if (copyBack)
      addStep(std::move(*copyBack));
    return {};
  }

  Status allocateScratch() {
    for (const Range &range : scratch) {
      Result<SharedAllocation> room =
          memory.allocate(range.bytes, "an aligned copy");
      if (!room)
        return room.error();
      sequence.places[range.memory] = **room;
      sequence.temporaries.push_back(*room);
    }
    return {};
  }

private:
  bool isAligned(size_t offset) const {
    return offset % device.bufferAlignment == 0;
  }

  size_t hold(const SharedAllocation &allocation) {
    auto [known, isNew] =
        placeOf.try_emplace(allocation.get(), sequence.places.size());
    if (isNew) {
      sequence.places.push_back(*allocation);
      sequence.held.push_back(allocation);
    }
    return known->second;
  }

  Result<Range> locate(const Operand &operand, bool isResult) {
    if (operand.bytes == 0)
      return locateNothing();
    if (operand.space == Space::Arena) {
      Range range = windows.find(operand);
      range.memory += firstWindow;
      return range;
    }
    size_t place = operand.index;
    if (operand.space == Space::Result)
      place += plan.inputs.size();
    if (operand.space == Space::Constant) {
      if (!isResult && !isAligned(operand.offset))
        return alignConstant(operand);
      place = hold(constants[operand.index]);
    }
    return Range{place, operand.offset, operand.bytes};
  }

  /// A binding cannot be empty.
  Result<Range> locateNothing() {
    if (!nothing) {
      Result<SharedAllocation> word =
          memory.allocate(sizeof(uint32_t), "a tensor");
      if (!word)
        return word.error();
      nothing = Range{hold(*word), 0, sizeof(uint32_t)};
    }
    return *nothing;
  }

  /// Copies a part of a constant now, so that no run has to.
  Result<Range> alignConstant(const Operand &operand) {
    std::array key = {operand.index, operand.offset, operand.bytes};
    if (auto known = alignedConstants.find(key);
        known != alignedConstants.end())
      return known->second;
    Result<SharedAllocation> copy =
        memory.allocate(operand.bytes, "a constant");
    if (!copy)
      return copy.error();
    if (Status status = memory.copy(*constants[operand.index], operand.offset,
                                    **copy, operand.bytes);
        !status)
      return status.error();
    return alignedConstants[key] = {hold(*copy), 0, operand.bytes};
  }

  /// Room for the copy of that number. All launches share it.
  Range reserveScratch(size_t number, size_t bytes) {
    if (number == scratch.size()) {
      scratch.push_back({sequence.places.size()});
      sequence.places.emplace_back();
    }
    scratch[number].bytes = std::max(scratch[number].bytes, bytes);
    return {scratch[number].memory, 0, bytes};
  }

  void addStep(Step step) {
    step.wave = waves.place(step.ranges);
    if (!step.pipeline)
      sequence.stages |= VK_PIPELINE_STAGE_TRANSFER_BIT;
    sequence.steps.push_back(std::move(step));
  }

  Sequence &sequence;
  Memory &memory;
  const VulkanDescription &device;
  const Plan &plan;
  std::span<const SharedAllocation> constants;
  ArenaWindows windows;
  size_t firstWindow = 0;
  Waves waves;
  std::map<const Allocation *, size_t> placeOf;
  std::map<std::array<size_t, 3>, Range> alignedConstants;
  std::optional<Range> nothing;
  std::vector<Range> scratch;
};

Status Sequence::prepare(const Plan &plan, std::span<const Launch> launches,
                         std::span<const SharedPipeline> pipelines,
                         size_t arenaBytes,
                         std::span<const SharedAllocation> constants) {
  launchCount = launches.size();
  Builder builder(*this, plan, constants);
  Status status = builder.allocateArena(launches, arenaBytes);
  for (size_t i = 0; status && i < launches.size(); ++i)
    if (pipelines[i])
      status = builder.addLaunch(launches[i], i, pipelines[i]);
  if (status)
    status = builder.allocateScratch();
  if (status)
    status = allocateSets();
  bool isSoftware =
      connection.adapter.description.kind == VulkanDescription::Kind::Cpu;
  return status && isSoftware && descriptors ? compileEarly() : status;
}

/// lavapipe compiles a kernel at its first dispatch, even at one of no groups.
/// That time belongs to the load, and not to the first run.
Status Sequence::compileEarly() {
  Result<SharedAllocation> word =
      memory->allocate(sizeof(uint32_t), "a tensor");
  if (!word)
    return word.error();
  Commands once(memory->connection);
  std::set<SharedPipeline> seen;
  Status status = once.record([&](VkCommandBuffer commands) {
    for (Step step : steps) {
      if (!step.pipeline || !seen.insert(step.pipeline).second)
        continue;
      for (uint32_t i = 0; i < step.ranges.size(); ++i)
        bindOperand(connection, step.set, i,
                    {(*word)->buffer, (*word)->offset, sizeof(uint32_t)});
      step.groups = {0, 0, 0};
      recordStep(commands, step);
      recordBarrier(connection.vk, commands, stages, stages);
    }
  });
  return status ? once.run() : status;
}

Status Sequence::allocateSets() {
  const DeviceApi &vk = connection.vk;
  VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0};
  std::vector<VkDescriptorSetLayout> layouts;
  for (const Step &step : steps) {
    if (step.pipeline) {
      layouts.push_back(step.pipeline->operands.get());
      size.descriptorCount += step.ranges.size();
    }
  }
  if (layouts.empty())
    return {};
  auto count = static_cast<uint32_t>(layouts.size());
  constexpr std::string_view kAction = "allocate descriptors";
  Status status = connection.create(
      descriptors, vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool,
      VkDescriptorPoolCreateInfo{
          .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
          .maxSets = count,
          .poolSizeCount = 1,
          .pPoolSizes = &size},
      kAction);
  if (!status)
    return status;
  std::vector<VkDescriptorSet> sets(count);
  VkDescriptorSetAllocateInfo info{
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
      descriptors.get(), count, layouts.data()};
  status = connection.check(
      vk.vkAllocateDescriptorSets(connection.device, &info, sets.data()),
      kAction);
  auto next = sets.begin();
  for (Step &step : steps)
    if (step.pipeline)
      step.set = *next++;
  return status;
}

void Sequence::bind(size_t count) {
  for (const Step &step : steps) {
    for (uint32_t i = 0; step.pipeline && i < step.ranges.size(); ++i) {
      const Range &range = step.ranges[i];
      if (range.memory >= count)
        continue;
      const Allocation &place = places[range.memory];
      bindOperand(connection, step.set, i,
                  {place.buffer, place.offset + range.offset, range.bytes});
    }
  }
  isBound = true;
  plain.forget();
  timed.forget();
}

void Sequence::recordStep(VkCommandBuffer commands, const Step &step) const {
  const DeviceApi &vk = connection.vk;
  if (!step.pipeline) {
    const Range &from = step.ranges.front(), &to = step.ranges.back();
    const Allocation &source = places[from.memory], &target = places[to.memory];
    VkBufferCopy range{source.offset + from.offset, target.offset + to.offset,
                       to.bytes};
    vk.vkCmdCopyBuffer(commands, source.buffer, target.buffer, 1, &range);
    return;
  }
  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                       step.pipeline->handle.get());
  vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                             step.pipeline->layout.get(), 0, 1, &step.set, 0,
                             nullptr);
  vk.vkCmdDispatch(commands, step.groups[0], step.groups[1], step.groups[2]);
}

void Sequence::recordInWaves(VkCommandBuffer commands) const {
  std::vector<const Step *> sorted;
  sorted.reserve(steps.size());
  for (const Step &step : steps)
    sorted.push_back(&step);
  std::ranges::stable_sort(sorted, {}, &Step::wave);
  size_t wave = 0;
  for (const Step *step : sorted) {
    if (std::exchange(wave, step->wave) != step->wave)
      recordBarrier(connection.vk, commands, stages, stages);
    recordStep(commands, *step);
  }
}

/// No launch overlaps another, and each pays for the barrier after it.
void Sequence::recordWithTimestamps(VkCommandBuffer commands) const {
  const DeviceApi &vk = connection.vk;
  vk.vkCmdResetQueryPool(commands, timestamps.get(), 0, ticks.size());
  auto step = steps.begin();
  for (size_t launch = 0; launch < ticks.size(); ++launch) {
    vk.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                           timestamps.get(), launch);
    for (; step != steps.end() && step->launch == launch; ++step) {
      recordStep(commands, *step);
      recordBarrier(vk, commands, stages, stages);
    }
  }
}

Status Sequence::runTimed(std::span<double> seconds) {
  const DeviceApi &vk = connection.vk;
  const Adapter &adapter = connection.adapter;
  constexpr std::string_view kAction = "time the launches";
  if (adapter.timestampBits == 0)
    return Error{"cannot time the launches: the device has no timestamps"};
  ticks.resize(launchCount + 1);
  auto count = static_cast<uint32_t>(ticks.size());
  Status status;
  if (!timestamps)
    status = connection.create(
        timestamps, vk.vkCreateQueryPool, vk.vkDestroyQueryPool,
        VkQueryPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                              .queryType = VK_QUERY_TYPE_TIMESTAMP,
                              .queryCount = count},
        kAction);
  if (status && !timed.isRecorded())
    status = timed.record(
        [&](VkCommandBuffer commands) { recordWithTimestamps(commands); });
  if (status)
    status = timed.run();
  if (status)
    status = connection.check(
        vk.vkGetQueryPoolResults(
            connection.device, timestamps.get(), 0, count,
            count * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        kAction);
  // The clock wraps around, and may not tick during a short launch.
  uint64_t mask = UINT64_MAX >> (64 - adapter.timestampBits);
  for (size_t i = 0; status && i < launchCount; ++i)
    seconds[i] = adapter.timestampSeconds *
                 static_cast<double>(
                     std::max<uint64_t>((ticks[i + 1] - ticks[i]) & mask, 1));
  return status;
}

Status Sequence::run(std::span<const Allocation *const> given,
                     std::span<double> seconds) {
  bool hasMoved = false;
  for (size_t i = 0; i < given.size(); ++i) {
    hasMoved |= places[i].bufferId != given[i]->bufferId ||
                places[i].offset != given[i]->offset;
    places[i] = *given[i];
  }
  if (hasMoved || !isBound)
    bind(isBound ? given.size() : places.size());
  if (!seconds.empty())
    return runTimed(seconds);
  if (!plain.isRecorded())
    if (Status status = plain.record(
            [&](VkCommandBuffer commands) { recordInWaves(commands); });
        !status)
      return status;
  return plain.run();
}

Status Sequence::poison() {
  for (const SharedAllocation &temporary : temporaries)
    if (Status status = memory->fill(*temporary, 0xff); !status)
      return status;
  return {};
}

size_t Sequence::arenaBytes() const {
  size_t bytes = 0;
  for (const SharedAllocation &temporary : temporaries)
    bytes += temporary->bytes;
  return bytes;
}

} // namespace luminal::runtime::vulkan
