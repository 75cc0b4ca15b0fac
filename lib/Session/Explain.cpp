#include "Luminal/Session/Explain.h"

#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Session/Errors.h"
#include "Luminal/Transforms/CostModel.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::luminal::session {
namespace {

struct Usage {
  int64_t launches = 0;
  double seconds = 0;
};

double peakOperationsPerSecond(const Target &target) {
  return 2e9 * target.gigahertz * target.arithmeticUnits *
         static_cast<double>(target.cores * (target.gpu
                                                 ? target.gpu->subgroupSize
                                                 : target.lanes()));
}

double peakMatrixOperationsPerSecond(const Target &target) {
  return 2e9 * target.gigahertz *
         std::max(target.gpu->matrixProductsPerCycle,
                  target.gpu->groupMatrixProductsPerCycle) *
         static_cast<double>(target.cores);
}

/// The words that say how `op` uses a GPU, each after a space.
std::string gpuWords(Operation *op) {
  std::string text;
  auto add = [&](bool isSet, const Twine &word) {
    if (isSet)
      text += (" " + word).str();
  };
  if (auto kernel = dyn_cast<KernelOp>(op)) {
    add(kernel.getGroupMatrix(), "group_matrix");
    add(kernel.getPrefetched(), "prefetched");
    add(kernel.getPersistent(), "persistent");
  } else if (auto tile = dyn_cast<ContiguousOp>(op)) {
    add(tile.getSwizzled(), "swizzled");
    add(tile.getStages().has_value(),
        "stages " + Twine(tile.getStages().value_or(0)));
    add(tile.getBulk(), "bulk");
  } else if (auto store = dyn_cast<StoreOp>(op)) {
    add(store.getStaged(), "staged");
  }
  return text;
}

bool usesMatrixUnit(KernelOp kernel) {
  for (Operation &op : *kernel.getBody())
    for (NamedAttribute attribute : op.getAttrs())
      if (auto tile = dyn_cast<TileAttr>(attribute.getValue()))
        for (TileDigit loop : tile.getLoops())
          if (loop.mapping == Mapping::Matrix)
            return true;
  return false;
}

/// From the nearest level that holds `bytes`.
double peakBytesPerSecond(const Target &target, double bytes) {
  auto level = llvm::find_if(target.caches, [&](const CacheLevel &cache) {
    return bytes <=
           static_cast<double>(cache.bytes * (cache.shared ? 1 : target.cores));
  });
  double perCycle = level == target.caches.end() ? target.memoryBytesPerCycle
                                                 : level->bytesPerCycle;
  return 1e9 * target.gigahertz * perCycle * static_cast<double>(target.cores);
}

/// The attribute without its dialect's prefix.
std::string shortText(Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  StringRef rest =
      StringRef(text).drop_until([](char c) { return c == '(' || c == '['; });
  return rest.rtrim('>').str();
}

std::string listOf(ArrayAttr names) {
  if (!names || names.empty())
    return "none";
  return printable(llvm::join(names.getAsValueRange<StringAttr>(), ", "));
}

KernelExplanation describe(KernelOp kernel,
                           const DenseMap<Operation *, size_t> &numbers) {
  KernelExplanation result;
  result.heading =
      llvm::formatv("kernel {0} of @{1} -> {2}, ", numbers.at(kernel),
                    printable(kernel->getParentOfType<RegionOp>().getSymName()),
                    toRuntimeType(kernel.getType()).toString());
  result.facts = {{"sources", listOf(kernel.getSourcesAttr())},
                  {"rules", listOf(kernel.getRulesAttr())},
                  {"axes", shortText(kernel.getAxes())}};
  if (std::optional<Workgroup> group = kernel.getWorkgroup()) {
    auto [x, y, z] = *group;
    result.facts.emplace_back(
        "threads",
        llvm::formatv("{0}x{1}x{2} in a workgroup, {3}x{4}x{5} in a subgroup",
                      x.threads, y.threads, z.threads, x.lanes, y.lanes,
                      z.lanes));
    if (std::string words = gpuWords(kernel); !words.empty())
      result.facts.back().second += "," + words;
  }
  for (Operation &op : *kernel.getBody()) {
    std::string knobs;
    for (NamedAttribute attribute : op.getAttrs()) {
      if (auto tile = dyn_cast<TileAttr>(attribute.getValue()))
        knobs += " " + attribute.getName().str() + " " + shortText(tile);
      // Any small integer passes for a MemoryAttr.
      else if (auto memory = dyn_cast<MemoryAttr>(attribute.getValue());
               memory && attribute.getName() == "memory")
        knobs += " in " + stringifyMemory(memory.getValue()).str();
    }
    if (!knobs.empty())
      result.facts.emplace_back(
          "loops",
          printable(op.getName().stripDialect().str() + knobs + gpuWords(&op)));
  }
  result.steps = stepsOf(kernel, numbers);
  for (Step &step : result.steps) {
    step.rule = printable(step.rule);
    for (std::string &line : step.lines)
      line = printable(line);
  }
  return result;
}

void addSpeed(KernelExplanation &result, KernelOp kernel, double seconds,
              const Target &target) {
  KernelCost cost = estimateCost(kernel, target);
  bool onMatrixUnit = target.gpu && usesMatrixUnit(kernel);
  double arithmetic =
      cost.operations / (onMatrixUnit ? peakMatrixOperationsPerSecond(target)
                                      : peakOperationsPerSecond(target));
  double traffic = cost.bytes / peakBytesPerSecond(target, cost.bytes);
  result.shareOfLimit = std::max(arithmetic, traffic) / seconds;
  result.limit = arithmetic > traffic ? "arithmetic" : "memory";
  result.facts.emplace_back("time",
                            llvm::formatv("{0:f4} ms each, {1:p0} of the run",
                                          seconds * 1e3, result.shareOfRun));
  result.facts.emplace_back(
      "speed",
      llvm::formatv("{0:f1} Gop/s, {1:f1} GB/s: {2:p0} of the {3} limit",
                    cost.operations / seconds / 1e9, cost.bytes / seconds / 1e9,
                    result.shareOfLimit, result.limit));
}

} // namespace

Explanation::Explanation(ArrayRef<KernelOp> launchedAtLoad,
                         ArrayRef<KernelOp> launched, ArrayRef<double> seconds,
                         const Target &target) {
  constexpr double kTick = 1e-9;
  llvm::MapVector<KernelOp, Usage> usages;
  for (KernelOp kernel : launchedAtLoad)
    usages.try_emplace(kernel);
  double total = 0;
  for (auto [i, kernel] : llvm::enumerate(launched)) {
    double time = std::max(
        seconds.empty() ? estimateCost(kernel, target).seconds : seconds[i],
        kTick);
    ++usages[kernel].launches;
    usages[kernel].seconds += time;
    total += time;
  }
  summary = llvm::formatv("{0} in a run, {1:f4} ms as {2}, on {3}",
                          countOf(std::ssize(launched), "kernel"), total * 1e3,
                          seconds.empty() ? "modelled" : "measured",
                          target.gpu ? printable(target.name)
                                     : countOf(target.cores, "thread"));
  limits = llvm::formatv("limits are the target description's, not measured: "
                         "{0:f0} Gop/s in f32, and "
                         "{1:f0} GB/s from main memory",
                         peakOperationsPerSecond(target) / 1e9,
                         peakBytesPerSecond(target, INFINITY) / 1e9);

  DenseMap<Operation *, size_t> numbers;
  for (KernelOp kernel : usages.keys())
    numbers.try_emplace(kernel, numbers.size());
  for (auto [kernel, usage] : usages) {
    KernelExplanation &result = kernels.emplace_back(describe(kernel, numbers));
    result.launches = usage.launches;
    result.heading += usage.launches
                          ? "launched " + countOf(usage.launches, "time")
                          : "at load";
    if (!usage.launches)
      continue;
    result.shareOfRun = usage.seconds / total;
    addSpeed(result, kernel,
             usage.seconds / static_cast<double>(usage.launches), target);
  }
}

void Explanation::print(raw_ostream &out) const {
  out << summary << "\n" << limits << "\n";
  for (const KernelExplanation &kernel : kernels) {
    out << "\n" << kernel.heading << "\n";
    for (const auto &[label, text] : kernel.facts)
      out << llvm::formatv("  {0,-8} {1}\n", label, text);
    if (!kernel.steps.empty())
      out << "  derivation\n";
    for (const Step &step : kernel.steps)
      for (auto [i, line] : llvm::enumerate(step.lines))
        out << llvm::formatv("    {0,-18} {1}\n", i ? "" : step.rule, line);
  }
}

} // namespace mlir::luminal::session
