#include "Luminal/Target/Compiler.h"

#include "Generator.h"
#include "Luminal/Conversion/KernelKey.h"
#include "Luminal/Conversion/LuminalToGpu.h"
#include "Luminal/Dialect/TargetKind.h"
#include "Luminal/Transforms/BufferPlan.h"
#include "mlir/IR/Threading.h"

namespace mlir::luminal {
/// Written by cmake/BuildId.cmake.
extern const char *const kSourceHash;
} // namespace mlir::luminal

using namespace mlir;
using namespace mlir::luminal;
using Kind = PlannedBuffer::Kind;
using Source = runtime::Constant::Source;
using Space = runtime::Operand::Space;

StringRef mlir::luminal::buildId() { return kSourceHash; }

static std::string symbolName(StringRef key) { return ("kernel_" + key).str(); }

/// Declares `buffer` in `executable`, and says how launches refer to it.
static FailureOr<runtime::Operand> declare(const PlannedBuffer &buffer,
                                           ArrayRef<runtime::Operand> earlier,
                                           Executable &executable) {
  runtime::Plan &plan = executable.plan;
  auto place = static_cast<size_t>(buffer.place);
  auto bytes = static_cast<size_t>(buffer.bytes);
  runtime::Constant constant{Source::Computed,
                             toRuntimeType(buffer.value.getType())};
  switch (buffer.kind) {
  case Kind::Arena:
    return runtime::Operand{Space::Arena, place, bytes};
  case Kind::Slice:
    return runtime::Operand{earlier[buffer.whole].space,
                            earlier[buffer.whole].index, bytes, place};
  case Kind::State:
    executable.states.push_back(
        {cast<BlockArgument>(buffer.value).getArgNumber(),
         static_cast<unsigned>(place)});
    [[fallthrough]];
  case Kind::Result:
    return runtime::Operand{Space::Result, place, bytes};
  case Kind::Input:
    executable.inputs.push_back(place);
    plan.inputs.push_back(constant.type);
    return runtime::Operand{Space::Input, plan.inputs.size() - 1, bytes};
  case Kind::Parameter:
    constant.source = Source::Parameter;
    constant.parameter = executable.parameters.size();
    executable.parameters.push_back(place);
    break;
  case Kind::Constant: {
    FailureOr<runtime::Tensor> value =
        toRuntimeTensor(buffer.value.getDefiningOp<ConstantOp>());
    if (failed(value))
      return failure();
    constant.source = Source::Value;
    constant.value = *value;
    break;
  }
  case Kind::Packed:
    break;
  }
  plan.constants.push_back(std::move(constant));
  return runtime::Operand{Space::Constant, plan.constants.size() - 1, bytes};
}

OwningOpRef<ModuleOp>
mlir::luminal::lowerPlanToGpu(const Executable &executable,
                              const Target &target, Location loc) {
  const runtime::Plan &plan = executable.plan;
  std::vector<KernelOp> sources(plan.kernels.size());
  for (auto [launch, kernel] :
       llvm::zip(llvm::concat<const runtime::Launch>(plan.loadLaunches,
                                                     plan.launches),
                 llvm::concat<const KernelOp>(executable.launchedAtLoad,
                                              executable.launched)))
    sources[launch.kernel] = kernel;
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  getOrCreateGpuModule(*module);
  for (auto [source, kernel] : llvm::zip(sources, plan.kernels))
    if (failed(appendGpuKernel(*module, source, kernel.name, target)))
      return nullptr;
  return module;
}

static std::unique_ptr<Generator> createGenerator(const Target &target) {
  if (kindOf(target) == TargetKind::Plugin)
    return createPluginGenerator(target);
  if (!target.gpu)
    return createCpuGenerator(target);
  return kindOf(target) == TargetKind::Spirv ? createSpirvGenerator(target)
                                             : createPtxGenerator(target);
}

class Compiler::Impl {
public:
  Impl(const Target &target, ObjectStore *store, Purpose purpose)
      : generator(createGenerator(target)), store(store),
        salt(target.toJson() + buildId().str()),
        canLink(purpose == Purpose::Save) {}

  FailureOr<Executable> compile(const BufferPlan &source, Location loc) {
    if (!canLink)
      if (llvm::Error error = generator->checkCanLink())
        return emitError(loc, toString(std::move(error)));
    canLink = true;

    Executable executable;
    runtime::Plan &plan = executable.plan;
    plan.arenaBytes = source.arenaBytes;
    for (Type type : source.resultTypes)
      plan.results.push_back(toRuntimeType(type));
    std::vector<runtime::Operand> operands;
    for (const PlannedBuffer &buffer : source.buffers) {
      FailureOr<runtime::Operand> operand =
          declare(buffer, operands, executable);
      if (failed(operand))
        return failure();
      operands.push_back(*operand);
    }

    KernelList kernels;
    auto convert = [&](ArrayRef<PlannedLaunch> from,
                       std::vector<runtime::Launch> &to,
                       std::vector<KernelOp> &origins) {
      for (const PlannedLaunch &launch : from) {
        origins.push_back(launch.kernel);
        to.push_back({kernels.add(launch.kernel, salt)});
        for (unsigned operand : launch.operands)
          to.back().operands.push_back(operands[operand]);
      }
    };
    convert(source.loadLaunches, plan.loadLaunches, executable.launchedAtLoad);
    convert(source.launches, plan.launches, executable.launched);
    if (failed(linkMissing(kernels.distinct, loc.getContext())))
      return failure();
    for (const KeyedKernel &kernel : kernels.distinct)
      plan.kernels.push_back(linked.at(kernel.key));
    return executable;
  }

  int64_t getKernelsBuilt() const { return kernelsBuilt; }

private:
  struct KeyedKernel {
    KernelOp op;
    std::string key;
  };

  struct KernelList {
    /// Gives the kernel's position in `distinct`.
    size_t add(KernelOp kernel, StringRef salt) {
      auto [entry, isNew] = positionOf.try_emplace(kernel);
      if (!isNew)
        return entry->second;
      std::string key = kernelKey(kernel, salt);
      auto [keyed, isDistinct] =
          positionOfKey.try_emplace(key, distinct.size());
      if (isDistinct)
        distinct.push_back({kernel, key});
      return entry->second = keyed->second;
    }

    std::vector<KeyedKernel> distinct;
    DenseMap<KernelOp, size_t> positionOf;
    llvm::StringMap<size_t> positionOfKey;
  };

  LogicalResult linkMissing(ArrayRef<KeyedKernel> kernels,
                            MLIRContext *context) {
    std::vector<KeyedKernel> unbuilt;
    for (const KeyedKernel &kernel : kernels) {
      if (linked.contains(kernel.key))
        continue;
      std::optional<KernelObject> object = loadObject(kernel.key);
      if (!object)
        unbuilt.push_back(kernel);
      else if (failed(link(kernel, *object)))
        return failure();
    }
    if (unbuilt.empty())
      return success();

    generator->loadDialects(*context);
    std::vector<KernelObject> objects(unbuilt.size());
    if (failed(
            failableParallelForEachN(context, 0, unbuilt.size(), [&](size_t i) {
              return build(unbuilt[i], objects[i]);
            })))
      return failure();
    kernelsBuilt += static_cast<int64_t>(unbuilt.size());
    for (auto [kernel, object] : llvm::zip(unbuilt, objects))
      if (failed(link(kernel, object)))
        return failure();
    return success();
  }

  std::optional<KernelObject> loadObject(StringRef key) const {
    std::optional<std::string> contents =
        store ? store->load(key) : std::nullopt;
    return contents ? KernelObject::deserialize(*contents, key) : std::nullopt;
  }

  LogicalResult build(KeyedKernel kernel, KernelObject &object) const {
    OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.op.getLoc());
    FailureOr<KernelObject> built =
        generator->build(*module, kernel.op, symbolName(kernel.key));
    if (failed(built))
      return failure();
    object = std::move(*built);
    if (store)
      store->store(kernel.key, object.serialize(kernel.key));
    return success();
  }

  LogicalResult link(KeyedKernel kernel, const KernelObject &object) {
    llvm::Expected<runtime::Kernel> code =
        generator->link(object, symbolName(kernel.key));
    if (!code)
      return emitError(kernel.op.getLoc(), "cannot link this kernel: ")
             << toString(code.takeError());
    linked[kernel.key] = std::move(*code);
    return success();
  }

  std::unique_ptr<Generator> generator;
  ObjectStore *store;
  /// What decides a kernel's code besides the kernel.
  std::string salt;
  bool canLink;
  llvm::StringMap<runtime::Kernel> linked;
  int64_t kernelsBuilt = 0;
};

Compiler::Compiler(const Target &target, ObjectStore *store, Purpose purpose)
    : impl(std::make_unique<Impl>(target, store, purpose)) {}

Compiler::~Compiler() = default;

FailureOr<Executable> Compiler::compile(func::FuncOp function) {
  SymbolTableCollection symbols;
  FailureOr<BufferPlan> plan = planBuffers(function, symbols);
  if (failed(plan))
    return failure();
  return impl->compile(*plan, function.getLoc());
}

FailureOr<Executable> Compiler::compile(RegionOp region) {
  FailureOr<BufferPlan> plan = planBuffers(region);
  if (failed(plan))
    return failure();
  return impl->compile(*plan, region.getLoc());
}

int64_t Compiler::getKernelsBuilt() const { return impl->getKernelsBuilt(); }
