// Ranks basic blocks in a weak topological order: each comes after those that
// lead to it, and a loop's body, then its back edges, before its exits.

#include "Kernel.h"

#include <algorithm>

using namespace ptx;

namespace {

struct Ranking {
  struct Node {
    std::vector<unsigned> successors;
    unsigned rank = 0, rankAgain = 0;
    /// For Tarjan's algorithm. Only nodes whose `index` is 0 are visited.
    unsigned index = 0;
  };
  using Components = std::vector<std::vector<unsigned>>;
  static constexpr unsigned done = ~0U;

  /// Appends components, last first, each with its head at its end.
  unsigned visit(unsigned node, Components &components) {
    unsigned low = nodes[node].index = ++visits;
    size_t depth = stack.size();
    stack.push_back(node);
    for (unsigned next : nodes[node].successors)
      low = std::min(low, nodes[next].index ? nodes[next].index
                                            : visit(next, components));
    if (low != nodes[node].index)
      return low;
    components.emplace_back(stack.rbegin(), stack.rend() - depth);
    stack.resize(depth);
    for (unsigned member : components.back())
      nodes[member].index = done;
    return done;
  }

  void rankFrom(const std::vector<unsigned> &roots) {
    Components components;
    for (unsigned root : roots)
      if (!nodes[root].index)
        visit(root, components);
    for (; !components.empty(); components.pop_back()) {
      Node &head = nodes[components.back().back()];
      head.rank = ++ranks;
      components.back().pop_back();
      for (unsigned member : components.back())
        nodes[member].index = 0;
      rankFrom(head.successors);
      head.rankAgain = ++ranks;
    }
  }

  std::vector<Node> nodes;
  std::vector<unsigned> stack;
  unsigned visits = 0, ranks = 0;
};

} // namespace

void ptx::rankEdges(std::vector<Instruction> &code) {
  std::vector<unsigned> blockOf;
  unsigned count = 0;
  for (Instruction &instruction : code) {
    blockOf.push_back(count);
    count += instruction.kind == Instruction::Branch;
  }
  auto forEachEdge = [&](auto visit) {
    for (size_t pc = 0; pc < code.size(); ++pc) {
      if (code[pc].kind != Instruction::Branch)
        continue;
      visit(blockOf[pc], code[pc].taken);
      if (code[pc].guard)
        visit(blockOf[pc], code[pc].untaken);
    }
  };
  Ranking ranking;
  ranking.nodes.resize(count + 1);
  forEachEdge([&](unsigned from, Edge &edge) {
    ranking.nodes[from].successors.push_back(blockOf[edge.pc]);
  });
  ranking.rankFrom({0});
  forEachEdge([&](unsigned from, Edge &edge) {
    Ranking::Node &to = ranking.nodes[blockOf[edge.pc]];
    edge.rank = to.rank > ranking.nodes[from].rank ? to.rank : to.rankAgain;
  });
}
