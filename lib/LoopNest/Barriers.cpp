// A shared tile is filled by one item of its home and read by later ones. A
// barrier goes between the two, and between the reads and the next step's fill.
// Those of inner loops do not count, since such a loop may take no step.
// A tile that is copied ahead, or in bulk, has waits of its own.

#include "GpuNest.h"
#include "Luminal/LoopNest/Copies.h"

using namespace mlir;
using namespace mlir::luminal;

using Tiles = llvm::SmallPtrSet<const Buffer *, 4>;

void luminal::placeBarriers(LoopNest &nest) {
  struct Uses {
    Tiles reads, writes;
  };
  DenseMap<Item, Uses> uses;
  for (Statement &statement : nest.statements) {
    const Buffer *tile = statement.buffer;
    if (!tile || !tile->isShared() || tile->isAhead() || tile->isBulk)
      continue;
    Uses &own = uses[itemOf(statement, *tile->home)];
    (statement.kind == Statement::Kind::Write ? own.writes : own.reads)
        .insert(statement.buffer);
  }

  auto overlap = [](const Tiles &a, const Tiles &b) {
    return llvm::any_of(a,
                        [&](const Buffer *tile) { return b.contains(tile); });
  };
  for (Loop &loop : nest.loops) {
    Uses pending;
    int turns =
        nest.persistent || (loop.parent && !loop.is(Mapping::Cores)) ? 2 : 1;
    for (int turn = 0; turn < turns; ++turn) {
      for (Item item : loop.body) {
        auto found = uses.find(item);
        if (found == uses.end())
          continue;
        const auto &[reads, writes] = found->second;
        if (llvm::is_contained(loop.barriers, item)) {
          pending = {};
        } else if (overlap(reads, pending.writes) ||
                   overlap(writes, pending.reads)) {
          loop.barriers.push_back(item);
          pending = {};
        }
        pending.reads.insert_range(reads);
        pending.writes.insert_range(writes);
      }
    }
  }
}
