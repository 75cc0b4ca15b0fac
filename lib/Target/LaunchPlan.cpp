#include "Luminal/Target/LaunchPlan.h"

#include "Luminal/Transforms/Stages.h"

using namespace mlir;
using namespace mlir::luminal;
namespace json = llvm::json;
using runtime::Operand;
using Source = runtime::Constant::Source;
using Space = Operand::Space;

constexpr int64_t kFormatVersion = 1;
/// A kernel's operands start at multiples of this.
constexpr size_t kOperandAlignment = 16;

/// Where `operand` starts in its buffer.
static size_t offsetOf(const Operand &operand) {
  return operand.space == Space::Arena ? operand.index : operand.offset;
}

static bool overlap(const Operand &a, const Operand &b) {
  return a.space == b.space &&
         (a.space == Space::Arena || a.index == b.index) &&
         offsetOf(a) < offsetOf(b) + b.bytes &&
         offsetOf(b) < offsetOf(a) + a.bytes;
}

static json::Object describe(const Operand &operand) {
  constexpr std::array<StringLiteral, 4> kNames = {"input", "result",
                                                   "constant", "arena"};
  json::Object object{{"buffer", kNames[llvm::to_underlying(operand.space)]},
                      {"offset", offsetOf(operand)},
                      {"bytes", operand.bytes}};
  if (operand.space != Space::Arena)
    object["index"] = operand.index;
  return object;
}

static json::Object describe(const runtime::TensorType &type) {
  return json::Object{{"type", type.toString()}, {"bytes", type.bytes()}};
}

static json::Object describe(const runtime::SpirvKernel &code) {
  return json::Object{{"groups", json::Array(code.groups)},
                      {"threads", code.threads},
                      {"subgroup_size", code.subgroupSize},
                      {"shared_bytes", code.sharedBytes}};
}

static json::Object describe(const runtime::CudaKernel &code) {
  json::Array maps;
  for (const runtime::TensorMap &map : code.maps)
    maps.push_back(json::Object{{"operand", map.operand},
                                {"offset", map.offset},
                                {"element_bytes", map.elementBytes},
                                {"sizes", map.sizes},
                                {"strides", map.strides},
                                {"box", map.box},
                                {"swizzle_bytes", map.swizzleBytes}});
  return json::Object{{"groups", json::Array(code.groups)},
                      {"threads", code.threads},
                      {"shared_bytes", code.sharedBytes},
                      {"tensor_maps", std::move(maps)}};
}

namespace {

/// The copies and dispatches of a list of launches.
class StepWriter {
public:
  /// Copies go to the arena from `spare` on, and `arenaBytes` grows for them.
  StepWriter(size_t spare, size_t &arenaBytes)
      : spare(spare), arenaBytes(arenaBytes) {}

  json::Array write(ArrayRef<runtime::Launch> launches) && {
    for (const runtime::Launch &launch : launches)
      addLaunch(launch);
    return std::move(steps);
  }

private:
  void addLaunch(runtime::Launch launch) {
    size_t free = spare;
    json::Array operands;
    for (Operand &operand : launch.operands) {
      if (offsetOf(operand) % kOperandAlignment != 0) {
        Operand copy{Space::Arena, free, operand.bytes};
        free += llvm::alignTo(operand.bytes, runtime::kAlignment);
        add(json::Object{{"copy", json::Object{{"from", describe(operand)},
                                               {"to", describe(copy)}}}},
            {operand, copy});
        operand = copy;
      }
      operands.push_back(describe(operand));
    }
    arenaBytes = std::max(arenaBytes, free);
    add(json::Object{{"kernel", launch.kernel},
                     {"operands", std::move(operands)}},
        launch.operands);
  }

  /// The step writes the last of `operands`, and reads the others.
  void add(json::Object step, ArrayRef<Operand> operands) {
    auto touches = [](ArrayRef<Operand> earlier, const Operand &operand) {
      return llvm::any_of(earlier, std::bind_front(overlap, operand));
    };
    bool waits =
        touches(read, operands.back()) ||
        llvm::any_of(operands, std::bind_front(touches, ArrayRef(written)));
    if (waits) {
      read.clear();
      written.clear();
    }
    llvm::append_range(read, operands.drop_back());
    written.push_back(operands.back());
    step["barrier"] = waits;
    steps.push_back(std::move(step));
  }

  size_t spare;
  size_t &arenaBytes;
  json::Array steps;
  /// Since the last barrier.
  std::vector<Operand> read, written;
};

} // namespace

static json::Object describe(const runtime::Constant &constant,
                             func::FuncOp function,
                             ArrayRef<unsigned> parameters, std::string &file) {
  json::Object object = describe(constant.type);
  switch (constant.source) {
  case Source::Value:
    file.resize(llvm::alignTo(file.size(), runtime::kAlignment));
    object["source"] = "file";
    object["offset"] = file.size();
    file.append(reinterpret_cast<const char *>(constant.value.data()),
                constant.value.bytes());
    break;
  case Source::Parameter: {
    unsigned argument = parameters[constant.parameter];
    object["source"] = "parameter";
    object["argument"] = argument;
    if (auto name =
            function.getArgAttrOfType<StringAttr>(argument, kParameterAttr))
      object["name"] = json::isUTF8(name) ? name.str() : json::fixUTF8(name);
    break;
  }
  case Source::Computed:
    object["source"] = "computed";
    break;
  }
  return object;
}

LaunchPlan mlir::luminal::describeLaunchPlan(func::FuncOp function,
                                             const Executable &executable,
                                             ArrayRef<std::string> functions,
                                             TargetKind kind) {
  const runtime::Plan &plan = executable.plan;
  LaunchPlan result;
  json::Array inputs, results, constants, kernels;
  for (auto [type, argument] : llvm::zip(plan.inputs, executable.inputs)) {
    json::Object input = describe(type);
    input["argument"] = argument;
    inputs.push_back(std::move(input));
  }
  for (const runtime::TensorType &type : plan.results)
    results.push_back(describe(type));
  for (auto [argument, position] : executable.states)
    (*results[position].getAsObject())["updates"] = argument;
  for (const runtime::Constant &constant : plan.constants)
    constants.push_back(
        describe(constant, function, executable.parameters, result.constants));
  for (auto [kernel, name] : llvm::zip(plan.kernels, functions)) {
    const void *code = kernel.code.get();
    json::Object object =
        kind == TargetKind::Spirv
            ? describe(*static_cast<const runtime::SpirvKernel *>(code))
            : describe(*static_cast<const runtime::CudaKernel *>(code));
    object["function"] = name;
    kernels.push_back(std::move(object));
  }
  size_t arenaBytes = plan.arenaBytes;
  json::Array load =
      StepWriter(plan.arenaBytes, arenaBytes).write(plan.loadLaunches);
  json::Array run =
      StepWriter(plan.arenaBytes, arenaBytes).write(plan.launches);
  result.json = json::Object{
      {"version", kFormatVersion},     {"inputs", std::move(inputs)},
      {"results", std::move(results)}, {"constants", std::move(constants)},
      {"arena_bytes", arenaBytes},     {"kernels", std::move(kernels)},
      {"load", std::move(load)},       {"run", std::move(run)}};
  return result;
}
