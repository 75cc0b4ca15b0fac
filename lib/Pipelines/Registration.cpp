#include "Luminal/Pipelines/Registration.h"

#include "Luminal/Conversion/Passes.h"
#include "Luminal/Dialect/Ops.h"
#include "Luminal/Search/Passes.h"
#include "Luminal/Transforms/Passes.h"

void mlir::luminal::registerDialects(DialectRegistry &registry) {
  registry.insert<LuminalDialect>();
}

void mlir::luminal::registerPasses() {
  registerConversionPasses();
  registerTransformsPasses();
  registerSearchPasses();
}
