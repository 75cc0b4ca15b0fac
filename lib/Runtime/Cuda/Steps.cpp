#include "Steps.h"

#include "../DriverSupport.h"

#include <bit>

namespace luminal::runtime::cuda {
namespace {

using Space = Operand::Space;

/// A copy has enough blocks for each thread to move this many bytes, up to a
/// count that fills any device.
constexpr size_t kCopiedBytes = 4, kMostCopyBlocks = 4096;

class Builder {
public:
  Builder(const Connection &connection, ModuleCache &modules, const Plan &plan,
          std::span<const Allocation> constants)
      : connection(connection), modules(modules), plan(plan),
        constants(constants) {
    steps.places.resize(plan.inputs.size() + plan.results.size());
    nothing = hold(std::make_shared<Address>(0));
  }

  Status allocateArena(size_t bytes) {
    Result<Allocation> allocation = connection.allocate(bytes, "the arena");
    if (!allocation)
      return allocation.error();
    arena = hold(*allocation);
    steps.temporaries.push_back({arena, 0, bytes});
    return {};
  }

  Status addLaunch(const Launch &launch, size_t position,
                   const SharedEntry &entry) {
    Step step{.launch = position,
              .entry = entry,
              .code = std::static_pointer_cast<const CudaKernel>(
                  plan.kernels[launch.kernel].code)};
    std::optional<Step> copyBack;
    size_t copies = 0;
    for (const Operand &operand : launch.operands) {
      Range range = locate(operand);
      if (range.offset % kOperandAlignment == 0) {
        step.ranges.push_back(range);
        continue;
      }
      Result<SharedEntry> copier = modules.getCopier();
      if (!copier)
        return copier.error();
      Range aligned = reserveScratch(copies++, range.bytes);
      step.ranges.push_back(aligned);
      if (&operand == &launch.operands.back())
        copyBack = Step{{aligned, range}, position, *copier};
      else
        addStep({{range, aligned}, position, *copier});
    }
    addStep(std::move(step));
    if (copyBack)
      addStep(std::move(*copyBack));
    return {};
  }

  Status allocateScratch() {
    for (const Range &range : scratch) {
      Result<Allocation> room =
          connection.allocate(range.bytes, "an aligned copy");
      if (!room)
        return room.error();
      steps.places[range.memory] = **room;
      steps.held.push_back(*room);
      steps.temporaries.push_back(range);
    }
    return {};
  }

  Steps steps;

private:
  size_t hold(const Allocation &allocation) {
    auto [known, isNew] =
        placeOf.try_emplace(allocation.get(), steps.places.size());
    if (isNew) {
      steps.places.push_back(*allocation);
      steps.held.push_back(allocation);
    }
    return known->second;
  }

  Range locate(const Operand &operand) {
    auto [space, index, bytes, offset] = operand;
    if (bytes == 0)
      return {nothing};
    switch (space) {
    case Space::Input:
      return {index, offset, bytes};
    case Space::Result:
      return {plan.inputs.size() + index, offset, bytes};
    case Space::Constant:
      return {hold(constants[index]), offset, bytes};
    case Space::Arena:
      break;
    }
    return {arena, index + offset, bytes};
  }

  /// Room for the copy of that number. All launches share it.
  Range reserveScratch(size_t number, size_t bytes) {
    if (number == scratch.size()) {
      scratch.push_back({steps.places.size()});
      steps.places.emplace_back();
    }
    scratch[number].bytes = std::max(scratch[number].bytes, bytes);
    return {scratch[number].memory, 0, bytes};
  }

  void addStep(Step step) {
    step.predecessors = predecessors.add(step.ranges);
    steps.list.push_back(std::move(step));
  }

  const Connection &connection;
  ModuleCache &modules;
  const Plan &plan;
  std::span<const Allocation> constants;
  size_t nothing = 0, arena = 0;
  Predecessors predecessors;
  std::map<const Address *, size_t> placeOf;
  std::vector<Range> scratch;
};

Status encode(const Connection &connection, const TensorMap &map,
              Address operand, EncodedMap &encoded) {
  auto element = map.elementBytes == 8
                     ? MapElement::U64
                     : static_cast<MapElement>(map.elementBytes / 2);
  auto swizzle = static_cast<MapSwizzle>(std::bit_width(map.swizzleBytes / 32));
  std::vector<uint32_t> everyElement(map.sizes.size(), 1);
  // A map of one axis has no stride, yet the driver wants a list.
  const uint64_t *strides =
      map.strides.empty() ? map.sizes.data() : map.strides.data();
  return connection.call(
      "encode a tensor map", connection.api.cuTensorMapEncodeTiled, &encoded,
      element, map.sizes.size(), std::bit_cast<void *>(operand + map.offset),
      map.sizes.data(), strides, map.box.data(), everyElement.data(),
      MapInterleave::None, swizzle, MapPromotion::Bytes128, MapFill::Zero);
}

} // namespace

Result<Steps> Steps::build(const Connection &connection, ModuleCache &modules,
                           const Plan &plan, std::span<const Launch> launches,
                           size_t arenaBytes,
                           std::span<const Allocation> constants) {
  Result<std::vector<SharedEntry>> entries = modules.get(plan, launches);
  if (!entries)
    return entries.error();
  Builder builder(connection, modules, plan, constants);
  builder.steps.launches = launches.size();
  Status status = builder.allocateArena(arenaBytes);
  for (size_t i = 0; status && i < launches.size(); ++i)
    if ((*entries)[i])
      status = builder.addLaunch(launches[i], i, (*entries)[i]);
  if (status)
    status = builder.allocateScratch();
  if (!status)
    return status.error();
  return std::move(builder.steps);
}

Result<const KernelNode *> Arguments::bind(const Connection &connection,
                                           const Step &step,
                                           std::span<const Address> places) {
  words.clear();
  for (const Range &range : step.ranges)
    words.push_back(places[range.memory] + range.offset);
  node = {step.entry->function};
  maps.resize(step.code ? step.code->maps.size() : 0);
  if (step.code) {
    node.grid = step.code->groups;
    node.block[0] = step.code->threads;
    node.sharedBytes = step.code->sharedBytes;
  } else {
    constexpr size_t kShare = kCopiedBytes * ModuleCache::kCopierThreads;
    size_t bytes = step.ranges.back().bytes;
    words.push_back(bytes);
    node.grid[0] = std::min(roundUp(bytes, kShare) / kShare, kMostCopyBlocks);
    node.block[0] = ModuleCache::kCopierThreads;
  }

  pointers.clear();
  for (Address &word : words)
    pointers.push_back(&word);
  for (size_t i = 0; i < maps.size(); ++i) {
    const TensorMap &map = step.code->maps[i];
    if (Status status = encode(connection, map, words[map.operand], maps[i]);
        !status)
      return status.error();
    pointers.push_back(&maps[i]);
  }
  node.parameters = pointers.data();
  return &node;
}

} // namespace luminal::runtime::cuda
