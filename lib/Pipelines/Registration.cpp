#include "Luminal/Pipelines/Registration.h"

#include "Luminal/Conversion/LinalgToLuminal.h"
#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Ops.h"
#include "Luminal/Pipelines/Cpu.h"
#include "Luminal/Pipelines/Gpu.h"
#include "Luminal/Pipelines/Import.h"
#include "Luminal/Pipelines/Optimize.h"
#include "Luminal/Pipelines/Spirv.h"
#include "Luminal/Search/Passes.h"
#include "Luminal/Transforms/Passes.h"

void mlir::luminal::registerDialects(DialectRegistry &registry) {
  registry.insert<LuminalDialect>();
  registerFrontendDialects(registry);
}

void mlir::luminal::registerPasses() {
  registerConversionPasses();
  registerTransformsPasses();
  registerSearchPasses();
  registerCpuPipeline();
  registerSpirvPipeline();
  registerGpuPipelines();
  registerOptimizePipeline();
  PassPipelineRegistration<>(
      "luminal-import", "Convert a frontend's module to canonical luminal ops",
      buildImportPipeline);
}
