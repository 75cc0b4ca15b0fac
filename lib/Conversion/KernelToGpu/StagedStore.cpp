// In a fragment, a lane has only two elements of a row. A subgroup passes 8
// rows at a time through shared memory of its own, to store 16 bytes a lane.

#include "Luminal/LoopNest/Fragments.h"
#include "Nvidia.h"
#include "Statements.h"

using namespace mlir;
using namespace mlir::luminal;

void GpuStatements::storeStaged(const Statement &store, Value element) {
  constexpr int64_t kRows = 8, kPiece = 8;
  const Loop &columns = *store.home, &rows = *columns.parent;
  int64_t pieces = stagedColumns(nest, store) / kPiece;
  unstored.push_back(element);
  if (std::ssize(unstored) < 2 * pieces)
    return;

  Index corner = threads.subgroup() * (kRows * kStagedPitch);
  Index own =
      corner + threads.laneAlong(1) * kStagedPitch + threads.laneAlong(0) * 2;
  nvidia::syncSubgroup(b);
  for (int64_t i = 0; i < 2 * pieces; ++i)
    memory.store(unstored[i], blocks, own + (i / 2 * kPiece + i % 2), 2,
                 [] { return Value(); });
  unstored.clear();
  nvidia::syncSubgroup(b);

  Positions::State row = positions[rows], column = positions[columns];
  Index piece = threads.lane().mod(pieces) * kPiece;
  for (int64_t first = 0; first < kRows * pieces;
       first += threads.subgroupSize) {
    Index down = (threads.lane() + first).floorDiv(pieces);
    positions[rows].step = threads.startOf(rows, row.slot) + down;
    positions[columns].step =
        threads.startOf(columns, column.slot / 2 + 1 - pieces) + piece;
    Value inside = positions.isBelow(down, kRows);
    state.when(positions.both(inside, state.isLive(store, store.digits)), [&] {
      Index from = corner + down * kStagedPitch + piece;
      for (int64_t i = 0; i < kPiece; ++i)
        memory.store(memory.load(blocks, from + i, kPiece), state.result,
                     positions.at(store.address) + i, kPiece,
                     [] { return Value(); });
    });
  }
  positions[rows] = row;
  positions[columns] = column;
}
