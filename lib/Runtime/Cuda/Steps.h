// Launches as kernel nodes, with their memory and their dependences.

#ifndef LUMINAL_LIB_RUNTIME_CUDA_STEPS_H
#define LUMINAL_LIB_RUNTIME_CUDA_STEPS_H

#include "../Dependences.h"
#include "Modules.h"

namespace luminal::runtime::cuda {

/// What kernels may assume of each operand's address.
constexpr size_t kOperandAlignment = 16;

/// A launch, or a copy that aligns one of its operands.
struct Step {
  /// It writes the last.
  std::vector<Range> ranges;
  size_t launch = 0;
  SharedEntry entry;
  /// Null for a copy.
  std::shared_ptr<const CudaKernel> code;
  std::vector<size_t> predecessors;
};

struct Steps {
  static Result<Steps> build(const Connection &connection, ModuleCache &modules,
                             const Plan &plan, std::span<const Launch> launches,
                             size_t arenaBytes,
                             std::span<const Allocation> constants);

  std::vector<Step> list;
  size_t launches = 0;
  /// The address of each memory that a `Range` may name. The first are the
  /// call's inputs and results.
  std::vector<Address> places;
  std::vector<Allocation> held;
  /// The arena, and the room for aligned copies.
  std::vector<Range> temporaries;
};

/// The parameters of a step at the present places.
class Arguments {
public:
  /// The result is valid until the next call.
  Result<const KernelNode *> bind(const Connection &connection,
                                  const Step &step,
                                  std::span<const Address> places);

private:
  std::vector<Address> words;
  std::vector<EncodedMap> maps;
  std::vector<void *> pointers;
  KernelNode node;
};

} // namespace luminal::runtime::cuda

#endif
