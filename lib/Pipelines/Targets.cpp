// The pipelines from a frontend's output to each kind of target.

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Pipelines/Cpu.h"
#include "Luminal/Pipelines/Gpu.h"
#include "Luminal/Pipelines/Import.h"
#include "Luminal/Pipelines/Optimize.h"
#include "Luminal/Pipelines/Spirv.h"
#include "Luminal/Target/CpuCode.h"
#include "Luminal/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::luminal;
using llvm::cl::desc;
using llvm::cl::init;

namespace {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target",
                             desc("A processor's or GPU's name, or @FILE")};
  Option<std::string> device{*this, "device",
                             desc("The device that times candidates")};
  Option<int64_t> threads{
      *this, "threads", desc("Threads to schedule for; 0 takes the target's")};
  Option<double> budget{*this, "budget",
                        desc("Seconds of search for the whole module"),
                        init(ProfilePassOptions().budget)};
  Option<uint64_t> seed{*this, "seed", desc("Seed of the search")};
  ListOption<std::string> disabledRules{*this, "disable-rule",
                                        desc("Rules to do without")};
  Option<std::string> cacheDir{*this, "cache-dir",
                               desc("Folder of the cache; none if empty")};
  Option<std::string> strategy{*this, "strategy", desc("tree, beam or random"),
                               init(ProfilePassOptions().strategy)};
  Option<bool> noPrior{*this, "no-prior",
                       desc("Let measurement alone choose each structure")};
  Option<int64_t> maxCandidates{
      *this, "max-candidates",
      desc("Candidates for each region, in place of the budget")};
  Option<std::string> timings{*this, "timings",
                              desc("Replay this file in place of measuring")};
  Option<std::string> recordTimings{
      *this, "record-timings", desc("Write every measurement to this file")};

  ProfilePassOptions toPassOptions() const {
    ProfilePassOptions options;
    options.target = target;
    options.device = device;
    options.threads = threads;
    options.budget = budget;
    options.seed = seed;
    llvm::append_range(options.disabledRules, disabledRules);
    options.cacheDir = cacheDir;
    options.strategy = strategy;
    options.noPrior = noPrior;
    options.maxCandidates = maxCandidates;
    options.timings = timings;
    options.recordTimings = recordTimings;
    return options;
  }
};

} // namespace

/// Adds the passes that all targets share, and gives the target's name, which
/// is `usual` unless `options` name a target or a device.
static std::string buildScheduling(OpPassManager &passes,
                                   ProfilePassOptions options,
                                   StringRef usual) {
  buildImportPipeline(passes);
  if (options.target.empty())
    options.target = options.device.empty() ? usual.str() : options.device;
  // It chooses the borders, and saturates only the regions that the cache
  // lacks.
  options.partitions = true;
  passes.addPass(createProfilePass(options));
  passes.addPass(createPlanBuffersPass());
  return options.target;
}

void mlir::luminal::buildCpuPipeline(OpPassManager &passes,
                                     const ProfilePassOptions &options) {
  std::string target = buildScheduling(passes, options, "cpu");
  passes.addPass(createConvertLuminalToVector({target, options.threads}));
  buildVectorToLLVMPipeline(passes);
}

void mlir::luminal::buildSpirvPipeline(OpPassManager &passes,
                                       const ProfilePassOptions &options) {
  std::string target = buildScheduling(passes, options, "vulkan");
  passes.addPass(createConvertLuminalToGpu({target}));
  passes.addPass(createConvertLuminalGpuToSpirv({target}));
}

void mlir::luminal::buildNvvmPipeline(OpPassManager &passes,
                                      const ProfilePassOptions &options) {
  std::string target =
      buildScheduling(passes, options, ConvertLuminalGpuToNvvmOptions().target);
  passes.addPass(createConvertLuminalToGpu({target}));
  passes.addPass(createConvertLuminalGpuToNvvm({target}));
  passes.nest("gpu.module").addPass(createCanonicalizerPass());
}

void mlir::luminal::buildRocdlPipeline(OpPassManager &passes,
                                       const ProfilePassOptions &options) {
  std::string target = buildScheduling(
      passes, options, ConvertLuminalGpuToRocdlOptions().target);
  passes.addPass(createConvertLuminalToGpu({target}));
  passes.addPass(createConvertLuminalGpuToRocdl({target}));
  passes.nest("gpu.module").addPass(createCanonicalizerPass());
}

static void registerPipeline(StringRef name, StringRef kernels,
                             void (*build)(OpPassManager &,
                                           const ProfilePassOptions &)) {
  PassPipelineRegistration<PipelineOptions>(
      name,
      ("Compile a frontend's module to " + kernels +
       " kernels and their launch plan")
          .str(),
      [build](OpPassManager &passes, const PipelineOptions &options) {
        build(passes, options.toPassOptions());
      });
}

void mlir::luminal::registerCpuPipeline() {
  registerPipeline("luminal-to-cpu", "CPU", buildCpuPipeline);
}

void mlir::luminal::registerOptimizePipeline() {
  PassPipelineRegistration<PipelineOptions>(
      "luminal-optimize",
      "Replace what Luminal can express by searched kernels in upstream "
      "dialects",
      [](OpPassManager &passes, const PipelineOptions &options) {
        buildOptimizePipeline(passes, options.toPassOptions());
      });
}

void mlir::luminal::registerSpirvPipeline() {
  registerPipeline("luminal-to-spirv", "SPIR-V", buildSpirvPipeline);
}

void mlir::luminal::registerGpuPipelines() {
  registerPipeline("luminal-to-nvvm", "NVVM", buildNvvmPipeline);
  registerPipeline("luminal-to-rocdl", "ROCDL", buildRocdlPipeline);
}
