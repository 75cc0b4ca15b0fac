#include "Format.h"

#include "../DriverSupport.h"
#include "Luminal/Runtime/OS.h"

#include <algorithm>
#include <set>

namespace luminal::runtime {
namespace {

using Source = Constant::Source;
using Space = Operand::Space;

/// A plan of some launches of another, with only the kernels and constants that
/// they use.
class Excerpt {
public:
  explicit Excerpt(const Plan &whole) : whole(whole) {}

  Launch adopt(Launch launch) {
    auto [kernel, isNew] = kernels.try_emplace(launch.kernel, kernels.size());
    if (isNew)
      plan.kernels.push_back(whole.kernels[launch.kernel]);
    launch.kernel = kernel->second;
    for (Operand &operand : launch.operands) {
      if (operand.space != Space::Constant)
        continue;
      auto [constant, isFirst] =
          constants.try_emplace(operand.index, constants.size());
      if (isFirst) {
        plan.constants.push_back(whole.constants[operand.index]);
        origins.push_back(operand.index);
      }
      operand.index = constant->second;
    }
    return launch;
  }

  Plan plan;
  /// For each of its constants, the position in the whole plan.
  std::vector<size_t> origins;

private:
  const Plan &whole;
  std::map<size_t, size_t> kernels, constants;
};

/// Gives the constants that a plan computes at load, one at a time.
class Precomputer {
public:
  /// Null unless each constant is written at most once, before it is read.
  static std::optional<Precomputer> create(const Plan &plan, Device &device) {
    Precomputer self(plan, device);
    std::set<size_t> used;
    for (size_t i = 0; i < plan.loadLaunches.size(); ++i) {
      std::span<const Operand> operands = plan.loadLaunches[i].operands;
      for (const Operand &input : operands.first(operands.size() - 1))
        used.insert(input.index);
      if (!used.insert(operands.back().index).second)
        return std::nullopt;
      self.writers[operands.back().index] = i;
    }
    return self;
  }

  bool computes(size_t constant) const { return writers.contains(constant); }

  Result<Tensor> compute(size_t constant) const {
    std::set<size_t> needed = {writers.at(constant)};
    // A launch adds only earlier ones, which the walk has yet to reach.
    for (auto next = needed.end(); next != needed.begin();)
      for (const Operand &operand : plan.loadLaunches[*--next].operands)
        if (computes(operand.index))
          needed.insert(writers.at(operand.index));
    Launch last = plan.loadLaunches[*needed.rbegin()];
    needed.erase(*needed.rbegin());
    last.operands.back().space = Space::Result;
    last.operands.back().index = 0;

    Excerpt part(plan);
    for (size_t launch : needed)
      part.plan.loadLaunches.push_back(part.adopt(plan.loadLaunches[launch]));
    part.plan.launches = {part.adopt(last)};
    part.plan.results = {plan.constants[constant].type};
    Result<std::unique_ptr<Program>> program = device.load(part.plan);
    if (!program)
      return program.error();
    Result<std::vector<Tensor>> results =
        call(device, **program, part.plan, {});
    if (!results)
      return results.error();
    return results->front();
  }

private:
  Precomputer(const Plan &plan, Device &device) : plan(plan), device(device) {}

  const Plan &plan;
  Device &device;
  /// The position among the `loadLaunches` of what writes a constant.
  std::map<size_t, size_t> writers;
};

/// The plan with its parameters as values, if a file can hold it.
Result<Plan> bindParameters(const ProgramFile &file,
                            std::span<const Tensor> parameters) {
  Plan plan = file.plan;
  for (Constant &constant : plan.constants) {
    if (constant.source == Source::Computed)
      continue;
    Result<Tensor> value = givenValue(constant, parameters);
    if (!value)
      return value.error();
    // It lasts until the file is written, so no device needs to copy it.
    constant.value = Tensor::borrow(value->type(), value->data(),
                                    std::make_shared<Tensor>(*value));
    constant.source = Source::Value;
  }
  Plan runnable = plan;
  if (file.requirements.driver == Requirements::Driver::Cpu)
    for (Kernel &kernel : runnable.kernels)
      kernel.code = kernel.image;
  if (Status status = runnable.verify(); !status)
    return status.error();
  return plan;
}

using WeightSource = std::function<Result<Tensor>(size_t constant)>;

Status writeContents(const os::PieceWriter &write, const Plan &plan,
                     std::string_view index, const format::Layout &layout,
                     const WeightSource &weightOf) {
  format::Header header{.fileBytes = layout.fileBytes,
                        .indexBytes = index.size(),
                        .indexChecksum = format::checksum(index)};
  std::ranges::copy(format::kMagic, header.magic.begin());
  std::string start(reinterpret_cast<const char *>(&header), sizeof(header));
  Status status = write(start.append(index));
  uint64_t end = start.size();
  std::string checksums;
  for (size_t i = 0; status && i < plan.constants.size(); ++i) {
    if (plan.constants[i].source != Source::Value)
      continue;
    Result<Tensor> weight = weightOf(i);
    if (!weight)
      return weight.error();
    std::string_view bytes = format::bytesOf(*weight);
    uint64_t checksum = format::checksum(bytes);
    checksums.append(reinterpret_cast<const char *>(&checksum),
                     sizeof(checksum));
    status = write(std::string(layout.offsets[i] - end, '\0'));
    if (status)
      status = write(bytes);
    end = layout.offsets[i] + bytes.size();
  }
  return status ? write(checksums) : status;
}

} // namespace

Status saveProgram(const std::string &path, const ProgramFile &file,
                   std::span<const Tensor> parameters, Device *device) {
  auto refuse = [&](const std::string &reason) {
    return Error{"cannot save '" + path + "': " + reason};
  };
  if (file.inputNames.size() > file.plan.inputs.size() ||
      file.resultNames.size() > file.plan.results.size())
    return refuse("it has more names than inputs or results");
  Result<Plan> plan = bindParameters(file, parameters);
  if (!plan)
    return refuse(plan.error().message);
  std::optional<Precomputer> precomputer =
      device ? Precomputer::create(*plan, *device) : std::nullopt;

  Excerpt kept(*plan);
  kept.plan = {.inputs = plan->inputs,
               .results = plan->results,
               .arenaBytes = plan->arenaBytes};
  if (!precomputer)
    for (const Launch &launch : plan->loadLaunches)
      kept.plan.loadLaunches.push_back(kept.adopt(launch));
  for (const Launch &launch : plan->launches)
    kept.plan.launches.push_back(kept.adopt(launch));
  auto isPrecomputed = [&](size_t i) {
    return precomputer && precomputer->computes(kept.origins[i]);
  };
  for (size_t i = 0; i < kept.origins.size(); ++i)
    if (isPrecomputed(i))
      kept.plan.constants[i].source = Source::Value;

  ProgramFile saved{file.requirements, kept.plan, file.inputNames,
                    file.resultNames, file.metadata};
  saved.inputNames.resize(plan->inputs.size());
  saved.resultNames.resize(plan->results.size());
  std::optional<std::string> index = format::encodeIndex(std::move(saved));
  std::optional<format::Layout> layout =
      index ? format::Layout::of(kept.plan, index->size()) : std::nullopt;
  if (!layout)
    return refuse("it is beyond the limit of 2^62 bytes");

  auto weightOf = [&](size_t i) -> Result<Tensor> {
    if (!isPrecomputed(i))
      return kept.plan.constants[i].value;
    Result<Tensor> weight = precomputer->compute(kept.origins[i]);
    return weight ? weight : refuse(weight.error().message);
  };
  return os::streamFileAtomically(path, [&](const os::PieceWriter &write) {
    return writeContents(write, kept.plan, *index, *layout, weightOf);
  });
}

} // namespace luminal::runtime
