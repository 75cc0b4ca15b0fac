#include "Explain.h"

#include "Errors.h"
#include "Luminal/Dialect/HostTensors.h"
#include "Luminal/Transforms/CostModel.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::luminal::runner {
namespace {

struct Usage {
  int64_t launches = 0;
  double seconds = 0;
};

double peakOperationsPerSecond(const Target &target) {
  return 2e9 * target.gigahertz * target.arithmeticUnits *
         static_cast<double>(target.cores * target.lanes());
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

void printSchedule(raw_ostream &out, KernelOp kernel) {
  out << "  sources  " << listOf(kernel.getSourcesAttr()) << "\n"
      << "  rules    " << listOf(kernel.getRulesAttr()) << "\n"
      << "  axes     " << shortText(kernel.getAxes()) << "\n";
  for (Operation &op : *kernel.getBody()) {
    std::string knobs;
    for (NamedAttribute attribute : op.getAttrs()) {
      if (auto tile = dyn_cast<TileAttr>(attribute.getValue()))
        knobs += " " + attribute.getName().str() + " " + shortText(tile);
      else if (auto memory = dyn_cast<MemoryAttr>(attribute.getValue()))
        knobs += " in " + stringifyMemory(memory.getValue()).str();
    }
    if (!knobs.empty())
      out << "  loops    " << op.getName().stripDialect() << knobs << "\n";
  }
}

void printSpeed(raw_ostream &out, KernelOp kernel, double seconds,
                const Target &target) {
  KernelCost cost = estimateCost(kernel, target);
  double arithmetic = cost.operations / peakOperationsPerSecond(target);
  double traffic = cost.bytes / peakBytesPerSecond(target, cost.bytes);
  out << llvm::formatv(
      "  speed    {0:f1} Gop/s, {1:f1} GB/s: {2:p0} of the {3} limit\n",
      cost.operations / seconds / 1e9, cost.bytes / seconds / 1e9,
      std::max(arithmetic, traffic) / seconds,
      arithmetic > traffic ? "arithmetic" : "memory");
}

void printHeading(raw_ostream &out, KernelOp kernel, size_t number) {
  out << "\nkernel " << number << " of @"
      << printable(kernel->getParentOfType<RegionOp>().getSymName()) << " -> "
      << toRuntimeType(kernel.getType()).toString() << ", ";
}

} // namespace

void explain(raw_ostream &out, ArrayRef<KernelOp> launchedAtLoad,
             ArrayRef<KernelOp> launched, ArrayRef<double> seconds,
             const Target &target) {
  constexpr double kTick = 1e-9;
  llvm::MapVector<KernelOp, Usage> usages;
  double total = 0;
  for (auto [i, kernel] : llvm::enumerate(launched)) {
    double time = std::max(
        seconds.empty() ? estimateCost(kernel, target).seconds : seconds[i],
        kTick);
    ++usages[kernel].launches;
    usages[kernel].seconds += time;
    total += time;
  }
  out << llvm::formatv("{0} in a run, {1:f4} ms as {2}, on {3}\n"
                       "limits are the target description's, not measured: "
                       "{4:f0} Gop/s in f32, and "
                       "{5:f0} GB/s from main memory\n",
                       countOf(std::ssize(launched), "kernel"), total * 1e3,
                       seconds.empty() ? "modelled" : "measured",
                       countOf(target.cores, "thread"),
                       peakOperationsPerSecond(target) / 1e9,
                       peakBytesPerSecond(target, INFINITY) / 1e9);

  size_t number = 0;
  for (KernelOp kernel :
       llvm::SetVector<KernelOp>(llvm::from_range, launchedAtLoad)) {
    printHeading(out, kernel, number++);
    out << "at load\n";
    printSchedule(out, kernel);
  }
  for (auto [kernel, usage] : usages) {
    double each = usage.seconds / static_cast<double>(usage.launches);
    printHeading(out, kernel, number++);
    out << "launched " << countOf(usage.launches, "time") << "\n";
    printSchedule(out, kernel);
    out << llvm::formatv("  time     {0:f4} ms each, {1:p0} of the run\n",
                         each * 1e3, usage.seconds / total);
    printSpeed(out, kernel, each, target);
  }
}

} // namespace mlir::luminal::runner
