// Runs one kernel of the gpu dialect on the Vulkan device, or on the CUDA one.

#ifndef LUMINAL_TEST_UNIT_CONVERSION_GPURUN_H
#define LUMINAL_TEST_UNIT_CONVERSION_GPURUN_H

#include "Luminal/Conversion/GpuToSpirv.h"
#include "Luminal/Runtime/Driver.h"
#include "Luminal/Target/GpuCode.h"
#include "Runtime/Support.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Verifier.h"

namespace mlir::luminal::test {

namespace runtime = ::luminal::runtime;
using runtime::testing::must;

class GpuRun : public ::testing::Test {
protected:
  explicit GpuRun(StringRef name = "vulkan")
      : target(llvm::cantFail(Target::lookup(name))),
        device(must(runtime::openDevice(name.split(':').first))) {
    loadGpuTargetDialects(context);
    loadSpirvDialects(context);
    context.loadDialect<memref::MemRefDialect>();
  }
  /// Runs `@kernel`, whose `known_block_size` is `threads`, and consumes it.
  runtime::Tensor run(ModuleOp module, ArrayRef<runtime::Tensor> inputs,
                      const runtime::TensorType &result, uint32_t threads,
                      uint32_t groups = 1) {
    using Space = runtime::Operand::Space;
    EXPECT_TRUE(succeeded(verify(module)));
    std::shared_ptr<const void> code;
    if (target.triple.empty())
      code = std::make_shared<runtime::SpirvKernel>(runtime::SpirvKernel{
          .words = emitSpirv(module, target).value_or(std::vector<uint32_t>()),
          .groups = {groups, 1, 1},
          .threads = threads,
          .subgroupSize = static_cast<uint32_t>(target.gpu->subgroupSize)});
    else
      code = std::make_shared<runtime::CudaKernel>(runtime::CudaKernel{
          .ptx = emitGpuCode(module, target, GpuFormat::Assembly).value_or(""),
          .groups = {groups, 1, 1},
          .threads = threads});
    runtime::Plan plan{.results = {result}, .kernels = {{"kernel", code}}};
    runtime::Launch &launch = plan.launches.emplace_back();
    for (auto [index, input] : llvm::enumerate(inputs)) {
      plan.inputs.push_back(input.type());
      launch.operands.push_back({Space::Input, index, input.bytes()});
    }
    launch.operands.push_back({Space::Result, 0, result.bytes()});
    return must(call(*device, *must(device->load(plan)), plan, inputs)).front();
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Target target;
  std::unique_ptr<runtime::Device> device;
};

} // namespace mlir::luminal::test

#endif
