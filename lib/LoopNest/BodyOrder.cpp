#include "BodyOrder.h"

using namespace mlir;
using namespace mlir::luminal;

LogicalResult luminal::sortBodies(LoopNest &nest) {
  DenseMap<Item, SmallVector<Item, 2>> needs;
  auto depend = [&](Statement &user, Statement *needed) {
    Item a = &user, b = needed;
    for (Loop *x = user.home, *y = needed->home; x != y;) {
      bool deeper = x->depth >= y->depth;
      Loop *&loop = deeper ? x : y;
      (deeper ? a : b) = loop;
      loop = loop->parent;
    }
    needs[a].push_back(b);
  };
  for (Statement &statement : nest.statements) {
    for (Statement *operand : statement.operands)
      depend(statement, operand);
    if (statement.after)
      depend(statement, statement.after);
  }

  // While the matrix unit works, few other values should be waiting.
  auto goesFirst = [](Item item) {
    const auto *loop = dyn_cast<Loop *>(item);
    return !loop || !loop->is(Mapping::Matrix);
  };
  if (nest.hasFragments) {
    for (auto &[item, needed] : needs)
      std::ranges::stable_partition(needed, goesFirst);
    for (Loop &loop : nest.loops)
      std::ranges::stable_partition(loop.body, goesFirst);
  }

  DenseMap<Item, bool> placed;
  bool isCircular = false;
  auto place = [&](auto &self, Item item, Loop &loop) -> void {
    if (auto [entry, isNew] = placed.try_emplace(item, false); !isNew) {
      isCircular |= !entry->second;
      return;
    }
    if (auto found = needs.find(item); found != needs.end())
      for (Item needed : found->second)
        self(self, needed, loop);
    placed[item] = true;
    loop.body.push_back(item);
  };
  for (Loop &loop : nest.loops)
    for (Item item : std::exchange(loop.body, {}))
      place(place, item, loop);
  return failure(isCircular);
}
