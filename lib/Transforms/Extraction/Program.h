#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_PROGRAM_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_PROGRAM_H

#include "KernelBuilder.h"

namespace mlir::luminal {

/// The kernels that a set of choices gives for a region.
struct Program {
  struct Entry {
    KernelRoot root;
    std::shared_ptr<const ScheduledKernel> kernel;
  };

  /// Takes from `earlier` each kernel whose questions have the same answers.
  static Program build(const RegionGraph &graph, Choices &choices,
                       const Program *earlier = nullptr,
                       const Answers::Dice *dice = nullptr);

  /// The kernel of `root`, or null.
  const ScheduledKernel *find(KernelRoot root) const;
  /// Equal for programs of the same kernels.
  llvm::hash_code fingerprint() const;
  /// A scheduled region, with the packings that the kernels read.
  Candidate assemble(const RegionGraph &graph, Choices choices) const;

  /// In running order.
  std::vector<Entry> entries;
  double seconds = 0;
};

} // namespace mlir::luminal

#endif
