// The one kernel that the drivers' tests use, result[i] = a[i] + b[size - 1 -
// i] on `kSize` floats, and plans of it.

#ifndef LUMINAL_TEST_RUNTIME_ADDREVERSED_H
#define LUMINAL_TEST_RUNTIME_ADDREVERSED_H

#include "Runtime/Plans.h"

namespace luminal::runtime::testing {

constexpr int64_t kSize = 1001;
constexpr size_t kBytes = kSize * sizeof(float), kSlot = 4096;

Kernel addReversedOnCpu();
Kernel addReversedOnVulkan(uint32_t subgroupSize);
/// It declares as many parameters, and uses the first three.
Kernel addReversedOnCuda(size_t operands = 3);
Kernel addReversedOnPlugin();

inline TensorType vectorType() { return {ElementType::F32, {kSize}}; }
inline Tensor filled(double value) { return tensorOf(vectorType(), {value}); }
inline Operand at(Operand::Space space, size_t index, size_t offset = 0) {
  return {space, index, kBytes, offset};
}

/// With one input, one result and no launch.
Plan emptyPlan(const Kernel &kernel);
/// Adds the input's reverse to it `count` times over, through the arena.
Plan chain(const Kernel &kernel, size_t count);
/// input + (value + parameter), with the inner sum made at load.
Plan withConstants(const Kernel &kernel, const Tensor &value);

} // namespace luminal::runtime::testing

#endif
