#include "EarlyUpdates.h"

#include "Bytes.h"
#include "Luminal/Transforms/BufferPlan.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::luminal;

/// Each stop for updates is a border between regions. So only those get one
/// that are near the largest result of any sum. The others join the next.
constexpr double kLeastBytes = 1 << 18, kLeastShare = 0.5;
/// A reduction of more elements is real work, which keeps its place.
constexpr double kMostMovedElements = 1 << 14;

namespace {

class Hoister {
public:
  explicit Hoister(func::FuncOp function);
  void run();

private:
  /// Ops that move together, to no earlier than after `anchors[ready]`.
  struct Group {
    llvm::SetVector<Operation *> ops;
    size_t ready = 0;
  };

  void findBreaks();
  Group groupOf(Operation *update) const;

  Block &body;
  llvm::MapVector<Operation *, Value> overwritten;
  /// The work, and all that it depends on, in order.
  SmallVector<Operation *> anchors;
  DenseMap<Operation *, size_t> positions;
  /// The anchors after which no product waits for its sum.
  std::set<size_t> breaks;
};

} // namespace

Hoister::Hoister(func::FuncOp function) : body(function.front()) {
  for (BlockArgument argument : body.getArguments())
    if (std::optional<unsigned> result = updatingResult(argument))
      if (Operation *op = body.back().getOperand(*result).getDefiningOp())
        overwritten[op] = argument;

  for (Operation &op : llvm::reverse(body.without_terminator())) {
    bool isWork = isa<LaunchOp>(op) ||
                  (op.hasTrait<Reduction>() &&
                   elementsOf(op.getOperand(0)) > kMostMovedElements);
    if (isWork || llvm::any_of(op.getUsers(), [&](Operation *user) {
          return positions.contains(user);
        })) {
      anchors.push_back(&op);
      positions[&op] = 0;
    }
  }
  std::ranges::reverse(anchors);
  for (auto [position, op] : llvm::enumerate(anchors))
    positions[op] = position;
  findBreaks();
}

void Hoister::findBreaks() {
  DenseSet<Operation *> waiting;
  for (Operation *op : llvm::reverse(anchors)) {
    if (waiting.empty())
      breaks.insert(positions.at(op));
    waiting.erase(op);
    if (op->hasTrait<Reduction>())
      if (auto product = behindViews(op->getOperand(0)).getDefiningOp<MulOp>())
        waiting.insert(product);
  }
}

Hoister::Group Hoister::groupOf(Operation *update) const {
  Group group;
  auto reach = [&](Operation *op) {
    if (auto anchor = positions.find(op); anchor != positions.end())
      group.ready = std::max(group.ready, anchor->second);
    else if (op && op != &body.back())
      group.ops.insert(op);
  };
  reach(update);
  for (size_t next = 0; next < group.ops.size();) {
    Operation *op = group.ops[next++];
    for (Value operand : op->getOperands())
      reach(operand.getDefiningOp());
    SmallVector<Value> pending;
    if (Value argument = overwritten.lookup(op))
      pending.push_back(argument);
    while (!pending.empty()) {
      for (Operation *reader : pending.pop_back_val().getUsers()) {
        reach(reader);
        if (isa<ViewOp>(reader))
          pending.push_back(reader->getResult(0));
      }
    }
  }
  return group;
}

void Hoister::run() {
  double largest = 0;
  for (Operation *op : anchors)
    if (op->hasTrait<Reduction>())
      largest = std::max(largest, bytesOf(op->getResult(0)));
  if (largest < kLeastBytes)
    return;

  std::vector<Group> groups;
  std::map<size_t, SmallVector<Operation *>> stops;
  for (auto [update, argument] : overwritten) {
    groups.push_back(groupOf(update));
    if (bytesOf(argument) >= kLeastShare * largest)
      stops.try_emplace(*breaks.lower_bound(groups.back().ready));
  }
  for (const Group &group : groups)
    if (auto stop = stops.lower_bound(group.ready); stop != stops.end())
      llvm::append_range(stop->second, group.ops);

  DenseMap<Operation *, size_t> order;
  for (auto [position, op] : llvm::enumerate(body))
    order[&op] = position;
  DenseSet<Operation *> placed;
  for (auto &[position, ops] : stops) {
    llvm::sort(ops, [&](auto *a, auto *b) { return order[a] < order[b]; });
    Operation *last = anchors[position];
    for (Operation *op : ops)
      if (placed.insert(op).second && last->isBeforeInBlock(op))
        op->moveAfter(std::exchange(last, op));
  }
}

void luminal::updateEarly(func::FuncOp function) { Hoister(function).run(); }
