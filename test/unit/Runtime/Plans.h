// Small plans written by hand.

#ifndef LUMINAL_TEST_RUNTIME_PLANS_H
#define LUMINAL_TEST_RUNTIME_PLANS_H

#include "Luminal/Runtime/Driver.h"
#include "Runtime/Support.h"

namespace luminal::runtime::testing {

inline Kernel cpuKernel(CpuFunction function, int64_t tasks, int64_t grain = 1,
                        size_t scratchBytes = 0) {
  return {"test",
          {std::shared_ptr<void>(), reinterpret_cast<const void *>(function)},
          tasks,
          grain,
          scratchBytes};
}

/// A loaded plan.
struct Loaded {
  Loaded(Device &device, Plan source, std::vector<Tensor> parameters = {})
      : device(device), plan(std::move(source)),
        program(must(device.load(plan, parameters))) {}

  Tensor operator()(std::vector<Tensor> inputs) const {
    return must(call(device, *program, plan, inputs)).front();
  }

  Device &device;
  Plan plan;
  std::unique_ptr<Program> program;
};

} // namespace luminal::runtime::testing

#endif
