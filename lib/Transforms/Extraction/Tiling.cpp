#include "Tiling.h"

#include "Luminal/Transforms/Rule.h"

using namespace mlir;
using namespace mlir::luminal;

static Options flatOptions(const RegionGraph &graph, int64_t extent,
                           int64_t chunk, bool reduces, bool transposes) {
  Options options{1};
  int64_t lanes = graph.target.lanes();
  if (graph.rules.has(permit::kVectorize.name))
    for (int64_t vectors : {1, 2, 3, 4, 6, 7, 8})
      if ((vectors - 1) * lanes < extent && chunk % (vectors * lanes) == 0)
        options.push_back(onLanes(vectors));
  if (!graph.rules.has(permit::kUnroll.name))
    return options;
  if (reduces)
    for (int64_t steps : {2, 3, 4, 5, 6, 7, 8, 12, 14})
      if (steps <= extent && steps < graph.target.vectorRegisters &&
          chunk % steps == 0)
        options.push_back(steps);
  // The side of a block that is transposed in registers.
  if (int64_t side = std::min(lanes, extent);
      transposes && chunk % side == 0 && !llvm::is_contained(options, side))
    options.push_back(side);
  return options;
}

static Options blockOptions(const RegionGraph &graph, const Axis &axis,
                            bool isSplit) {
  constexpr int64_t kSplitPoints = 256;
  Options options{1};
  int64_t last = axis.sizes.back();
  if (graph.rules.has(permit::kTile.name))
    for (int64_t size = 2; size * last < axis.extent && size <= 1024; size *= 2)
      options.insert(isSplit && size * last <= kSplitPoints ? options.begin()
                                                            : options.end(),
                     size);
  return options;
}

Tiling::Tiling(const RegionGraph &graph, Answers &answers, const Needs &needs) {
  SmallVector<unsigned> ascending = needs.axes;
  llvm::sort(ascending);
  for (auto [slot, number] : llvm::enumerate(ascending))
    slots[number] = slot;
  knobs.resize(ascending.size());
  for (unsigned number : needs.axes)
    knobs[slots[number]].axis = graph.axes[number];
  if (needs.padded)
    knobs[slots[needs.padded->first]].axis.extent = needs.padded->second;
  if (graph.target.gpu)
    askWorkgroup(graph, answers, needs);

  auto count = std::ssize(needs.axes);
  for (auto [position, number] : llvm::enumerate(needs.axes)) {
    Knobs &own = knobs[slots[number]];
    int64_t chunk = needs.chunks.lookup(number);
    // Stored chunks keep their size. A scan along them then has no loop nest,
    // which rules the candidate out.
    bool isSerial = !chunk && needs.serial.depth(number) > 0;
    if (!workgroup) {
      int64_t flat =
          isSerial ? 1
                   : answers.ask(Topic::Flat, number,
                                 flatOptions(graph, own.axis.extent, chunk,
                                             needs.reduces,
                                             needs.grains.axes().size() > 1 &&
                                                 needs.grains.depth(number)));
      own.last = flat < 0 ? Mapping::Lanes : Mapping::Unrolled;
      own.axis.sizes.back() = flat < 0 ? -flat * graph.target.lanes() : flat;
    }
    own.axis.sizes.front() =
        isSerial ? 1
        : chunk  ? chunk / own.axis.sizes.back()
                 : answers.ask(
                       Topic::Block, number,
                       blockOptions(graph, own.axis,
                                    !workgroup && needs.split.depth(number)));
    for (unsigned level = 0; level < kDigits; ++level)
      if (own.axis.steps(level) > 1)
        steppers.insert({number, level});

    // Default ranks are odd, and an even one moves the axis in between two.
    auto usual = static_cast<int64_t>(2 * position + 1);
    auto askRank = [&](Topic topic, int64_t byDefault, bool matters) {
      Options options{byDefault};
      if (matters && graph.rules.has(permit::kReorder.name))
        for (int64_t rank = 0; rank <= 2 * count; rank += 2)
          if (std::abs(rank - byDefault) > 1 || byDefault != usual)
            options.push_back(rank);
      int64_t rank = answers.ask(topic, number, options);
      reordered |= rank != usual;
      return rank;
    };
    own.ranks[0] = askRank(Topic::OuterOrder, usual, own.axis.steps(0) > 1);
    own.ranks[1] = askRank(Topic::InnerOrder, usual, own.axis.steps(1) > 1);
  }
}

Tiling::Tiling(const llvm::SmallDenseMap<unsigned, Axis> &sizes) {
  for (unsigned number = 0; number < kMaxAxes; ++number) {
    if (auto found = sizes.find(number); found != sizes.end()) {
      slots[number] = knobs.size();
      knobs.push_back({found->second});
    }
  }
}

Tile Tiling::order(DigitSet digits) const {
  Tile tile;
  digits = stepping(digits);
  for (unsigned number : digits.axes())
    for (unsigned level = 0; level < kDigits; ++level)
      if (digits.contains(Digit{number, level}))
        tile.push_back({{number, level}});
  sort(tile);
  if (workgroup)
    mapToThreads(tile);
  else
    mapToRegisters(tile);
  return tile;
}

void Tiling::sort(Tile &tile) const {
  auto key = [&](TileDigit loop) {
    auto [number, level] = loop.digit;
    return std::tuple(level, knobs[slots[number]].ranks[level > 0], number);
  };
  llvm::sort(tile, [&](TileDigit a, TileDigit b) { return key(a) < key(b); });
}

void Tiling::mapToRegisters(Tile &tile, bool mayVectorize) const {
  for (TileDigit &loop : llvm::reverse(tile)) {
    auto [number, level] = loop.digit;
    loop.mapping =
        level + 1 < kDigits ? Mapping::Serial : knobs[slots[number]].last;
    if (loop.mapping == Mapping::Lanes && !std::exchange(mayVectorize, false))
      loop.mapping = Mapping::Serial;
  }
  llvm::stable_sort(
      tile, [](TileDigit a, TileDigit b) { return a.mapping < b.mapping; });
}

AxesAttr Tiling::axesAttr(MLIRContext *context) const {
  return AxesAttr::get(context, llvm::map_to_vector(knobs, [](const Knobs &k) {
                         return k.axis;
                       }));
}

TileAttr Tiling::tileAttr(MLIRContext *context,
                          ArrayRef<TileDigit> tile) const {
  Tile own(tile);
  for (TileDigit &loop : own)
    loop.digit.axis = slots[loop.digit.axis];
  return TileAttr::get(context, own);
}

DigitSet Tiling::renumber(DigitSet digits) const {
  DigitSet own;
  for (unsigned number : digits.axes())
    own |= DigitSet::of(slots[number], 0, digits.depth(number));
  return own;
}

AffineMap Tiling::renumber(MLIRContext *context,
                           ArrayRef<AffineExpr> indices) const {
  SmallVector<AffineExpr, kMaxAxes> dims;
  for (unsigned number : DigitSet::of(indices).axes()) {
    dims.resize(number + 1);
    dims[number] = getAffineDimExpr(slots[number], context);
  }
  return subscriptMap(
      llvm::map_to_vector(indices,
                          [&](AffineExpr e) { return e.replaceDims(dims); }),
      context);
}

size_t Tiling::countLanesAxes() const {
  return llvm::count_if(
      knobs, [](const Knobs &k) { return k.last >= Mapping::Lanes; });
}

bool Tiling::usesBlocks() const {
  return llvm::any_of(knobs,
                      [](const Knobs &k) { return k.axis.sizes[0] > 1; });
}
