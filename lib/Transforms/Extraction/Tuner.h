#ifndef LUMINAL_LIB_TRANSFORMS_EXTRACTION_TUNER_H
#define LUMINAL_LIB_TRANSFORMS_EXTRACTION_TUNER_H

#include "KernelBuilder.h"

namespace mlir::luminal {

/// Sets the knobs of one kernel by the cost model.
class Tuner {
public:
  /// Answers to some of a kernel's questions, by key.
  using Setting = SmallVector<std::pair<std::string, int64_t>, 4>;

  Tuner(const RegionGraph &graph, KernelRoot root, Choices &choices)
      : graph(graph), root(root), number(root.number(graph)), choices(choices) {
  }

  /// Forgets the kernel's answers.
  void reset();
  void apply(const Setting &setting);
  /// The kernel's answers.
  Setting current() const;
  /// The joint choices of register tile and outer loop that are worth starting
  /// from. No single knob leads from one of them to another.
  SmallVector<Setting> starts();
  /// Starts anew from `start`, and maps the axes that it leaves out.
  void startFrom(const Setting &start);
  /// Starts anew from the best of `starts`.
  void rough();
  /// Tries every other answer to each question once, and keeps what helps.
  bool refine();

private:
  Setting tileForAll(const ScheduledKernel &plain, unsigned lanes,
                     int64_t vectors, bool innermost) const;
  double cost() const;
  /// Keeps `setting` if it lowers the cost.
  bool attempt(const Setting &setting);
  bool tryOtherAnswers(const Question &question);
  std::string key(Topic topic, unsigned subject) const {
    return choiceKey(topic, subject, number);
  }

  const RegionGraph &graph;
  KernelRoot root;
  unsigned number;
  Choices &choices;
  double best = INFINITY;
  /// A smaller gain is below what the model can tell.
  double margin = 0.997;
};

} // namespace mlir::luminal

#endif
