#include "Luminal/EGraph/Saturation.h"

#include <chrono>

using namespace mlir;
using namespace mlir::luminal;

namespace {

class Saturator {
public:
  Saturator(EGraph &graph, SaturationLimits limits)
      : graph(graph), limits(limits) {}

  StopReason run(const Stage &stage) {
    int64_t mostNodes = std::ssize(graph.nodes()) + limits.nodes;
    for (int64_t round = 0; round < limits.iterations; ++round) {
      bool changed = false;
      for (const Rewrite &rewrite : stage) {
        changed |= applyEverywhere(rewrite, mostNodes);
        bool full = std::ssize(graph.nodes()) >= mostNodes;
        graph.rebuild();
        if (full)
          return StopReason::NodeLimit;
      }
      if (!changed)
        return StopReason::Saturated;
      std::chrono::duration<double> spent = Clock::now() - start;
      if (limits.seconds > 0 && spent.count() > limits.seconds)
        return StopReason::TimeLimit;
    }
    return StopReason::IterationLimit;
  }

  DictionaryAttr getCounts() const {
    Builder builder(graph.getContext());
    NamedAttrList list;
    for (auto [name, count] : counts)
      list.append(name, builder.getI64IntegerAttr(count));
    return list.getDictionary(graph.getContext());
  }

private:
  using Clock = std::chrono::steady_clock;

  /// Nodes made on the way wait for the next round, so a limit cuts off the
  /// longest derivations first.
  bool applyEverywhere(const Rewrite &rewrite, int64_t mostNodes) {
    auto name = StringAttr::get(graph.getContext(), rewrite.name);
    int64_t merges = 0;
    for (size_t i = 0, end = graph.nodes().size();
         i < end && std::ssize(graph.nodes()) < mostNodes; ++i) {
      Operation *node = graph.nodes()[i];
      graph.setOrigin(name, node->getLoc());
      SmallVector<Value> equal;
      rewrite.apply(node, equal);
      for (Value other : equal)
        merges += graph.merge(graph.classOf(node), other);
    }
    if (merges)
      counts[rewrite.name] += merges;
    return merges > 0;
  }

  EGraph &graph;
  SaturationLimits limits;
  Clock::time_point start = Clock::now();
  std::map<StringRef, int64_t> counts;
};

} // namespace

EGraphOp luminal::runStages(EGraph &graph, ArrayRef<Stage> stages,
                            SaturationLimits limits) {
  Saturator saturator(graph, limits);
  StopReason first = StopReason::Saturated;
  for (const Stage &stage : stages) {
    StopReason reason = saturator.run(stage);
    if (first == StopReason::Saturated)
      first = reason;
  }
  return graph.finish(first, saturator.getCounts());
}
