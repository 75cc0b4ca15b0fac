#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_PICKER_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_PICKER_H

#include "Program.h"
#include "Structures.h"

namespace mlir::luminal {

/// Choices, and the program that they give.
struct State {
  Choices choices;
  Program program;
};

/// Chooses a region's kernels by the cost model.
class Picker {
public:
  explicit Picker(const RegionGraph &graph) : graph(graph) {}

  /// The program as it was written, cut wherever fusing would repeat work.
  State start();
  State pick();
  /// Changes region-wide answers, and tunes the kernels that this touches.
  State withRegionChoices(const State &from, const Tuner::Setting &setting);

private:
  void tuneRoughly(KernelRoot root, const ScheduledKernel &kernel,
                   Choices &choices);
  double scoreOf(const State &state) const;
  void tryFusing(State &state, ArrayRef<const TermClass *> cuts);
  void tryRewrites(State &state);
  void removeLargeCuts(State &state);
  void removeCuts(State &state);
  void splitReductions(State &state);
  void tryLayouts(State &state);
  void alignFactors(State &state);

  const RegionGraph &graph;
  /// What `Tuner::rough` found, by root and by the cuts that bound the kernel.
  std::map<std::vector<int64_t>, Tuner::Setting> roughSettings;
};

} // namespace mlir::luminal

#endif
