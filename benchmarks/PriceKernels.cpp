// Prices the kernels of a file, for gpu_cost_model.py.
//
// It prints a line of JSON with the model's constants and each kernel's cost.
// Then it answers each line of other constants, in the same order, with a line
// of the kernels' seconds.

#include "Transforms/Cost/GpuCost.h"
#include "mlir/Parser/Parser.h"

#include <iostream>
#include <sstream>

using namespace mlir;
using namespace mlir::luminal;
namespace json = llvm::json;

static constexpr std::pair<StringLiteral, double GpuConstants::*> kConstants[] =
    {
#define CONSTANT(name, guess, value) {#name, &GpuConstants::name},
#include "Transforms/Cost/GpuConstants.def"
};

/// The table was measured with a flushed cache.
static constexpr double kProgramBytes = INFINITY;

static int fail(const Twine &why) {
  llvm::errs() << "error: " << why << "\n";
  return 1;
}

static void answer(ArrayRef<GpuWork> works, const Target &target,
                   const GpuConstants &constants) {
  for (const GpuWork &work : works)
    llvm::outs() << llvm::format("%.17g ", gpuSeconds(work, target, constants));
  (llvm::outs() << "\n").flush();
}

int main(int argc, char **argv) {
  if (argc != 3)
    return fail("usage: luminal-price-kernels FILE TARGET");
  llvm::Expected<Target> target = Target::lookup(argv[2]);
  if (!target)
    return fail(llvm::toString(target.takeError()));
  const Gpu gpu = target->gpu.value_or(Gpu());
  if (!gpu.fragmentDepth)
    return fail("'" + target->name + "' is no GPU with fragments");
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<LuminalDialect, func::FuncDialect>();
  auto module = parseSourceFile<ModuleOp>(argv[1], &context);
  if (!module)
    return 1;

  std::vector<GpuWork> works;
  json::Array kernels, defaults;
  module->walk([&](KernelOp kernel) {
    LoopNest nest;
    if (failed(nest.build(kernel, *target)) || !nest.threads) {
      kernels.push_back(json::Object{{"problem", nest.problem}});
      works.emplace_back().code = INFINITY;
      return;
    }
    KernelCost cost = estimateCost(kernel, *target, kProgramBytes);
    works.push_back(countGpuWork(nest, *nest.threads, countLoops(nest, *target),
                                 *target, gpu, kProgramBytes, cost));
    if (std::isinf(cost.seconds))
      kernels.push_back(json::Object{{"problem", "is too large"}});
    else
      kernels.push_back(json::Object{
          {"seconds", cost.seconds},
          {"registers", cost.registers},
          {"spilled", cost.spilled},
          {"groups", cost.groups},
          {"subgroups", nest.threads->subgroups() + nest.producers},
          {"resident", works.back().resident},
          {"shared_bytes", nest.sharedBytes}});
  });
  GpuConstants constants;
  for (auto [name, member] : kConstants)
    defaults.push_back(json::Array{name, constants.*member});
  llvm::outs() << json::Object{
      {"constants", std::move(defaults)},
      {"launch_seconds", target->launchCycles / target->gigahertz / 1e9},
      {"kernels", std::move(kernels)}};
  (llvm::outs() << "\n").flush();

  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream numbers(line);
    for (auto [name, member] : kConstants)
      if (!(numbers >> constants.*member))
        return fail("expected a number for " + name);
    answer(works, *target, constants);
  }
  return 0;
}
