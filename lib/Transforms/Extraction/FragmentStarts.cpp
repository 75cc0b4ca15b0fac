// Workgroups with fragments to start from.

#include "GpuStarts.h"

using namespace mlir;
using namespace mlir::luminal;

namespace {

/// Subgroups, and the sizes of the tile. What the kernel does not offer, as
/// with a short axis, takes its default.
struct Shape {
  int64_t unit, down, across, rows, columns, depth;
};

} // namespace

static constexpr std::array<Shape, 21> kShapes = {{
    {kGroupFragments, 8, 1, 128, 256, 64},
    {kGroupFragments, 8, 1, 128, 128, 64},
    {kGroupFragments, 8, 1, 128, 64, 64},
    {kGroupFragments, 4, 1, 64, 256, 64},
    {kGroupFragments, 4, 1, 64, 128, 64},
    {kGroupFragments, 4, 1, 64, 64, 64},
    {kGroupFragments, 4, 1, 64, 32, 128},
    {kFragments, 2, 4, 128, 256, 64},
    {kFragments, 2, 2, 128, 128, 64},
    {kFragments, 2, 2, 128, 128, 32},
    {kFragments, 2, 2, 64, 128, 64},
    {kFragments, 2, 2, 64, 64, 32},
    {kFragments, 2, 2, 32, 32, 128},
    {kFragments, 1, 4, 16, 128, 64},
    {kFragments, 1, 4, 16, 32, 256},
    // A subgroup with whole rows can pass them on to a further product.
    {kFragments, 8, 1, 128, 64, 64},
    {kFragments, 4, 1, 128, 64, 64},
    {kFragments, 4, 1, 128, 32, 32},
    {kFragments, 4, 1, 64, 64, 64},
    {kFragments, 4, 1, 64, 32, 32},
    {kFragments, 1, 1, 16, 32, 32},
}};

SmallVector<Tuner::Setting>
luminal::findFragmentStarts(const RegionGraph &graph,
                            const Tiling::Needs &needs, unsigned number) {
  /// A side of so few points may be better off as columns, which come finer.
  constexpr int64_t kShortSide = 64;
  SmallVector<Tuner::Setting> settings;
  if (!needs.roles || !graph.target.gpu)
    return settings;
  const Roles &roles = *needs.roles;
  SmallVector<unsigned, 2> depths = roles.depths;
  llvm::erase_if(depths, [&](unsigned axis) {
    return llvm::is_contained(roles.others, axis);
  });

  auto add = [&](const Shape &shape, bool transposes) {
    Tuner::Setting setting;
    auto set = [&](Topic topic, unsigned subject, int64_t answer) {
      setting.emplace_back(choiceKey(topic, subject, number), answer);
    };
    set(Topic::Fragments, 0, shape.unit);
    set(Topic::Transpose, 0, transposes);
    set(Topic::Down, 0, shape.down);
    set(Topic::Across, 0, shape.across);
    // Whatever would be walked twice is left whole.
    auto setSizes = [&](Topic topic, ArrayRef<unsigned> axes, int64_t size) {
      for (auto [subject, axis] : llvm::enumerate(axes))
        if (!needs.repeatsWork(axis) && !needs.isWalkedTwice(axis) &&
            size < 2 * needs.pointsOf(graph, axis))
          set(topic, subject, size);
    };
    ArrayRef<unsigned> rows = roles.common, columns = roles.others;
    if (transposes)
      std::swap(rows, columns);
    setSizes(Topic::Rows, rows, shape.rows);
    setSizes(Topic::Columns, columns, shape.columns);
    if (roles.others.size() == 1 || llvm::any_of(depths, [&](unsigned axis) {
          return needs.pointsOf(graph, axis) > 256;
        }))
      setSizes(Topic::Depth, depths, shape.depth);
    if (!llvm::is_contained(settings, setting))
      settings.push_back(setting);
  };
  for (const Shape &shape : kShapes) {
    if (shape.unit == kGroupFragments &&
        graph.target.gpu->groupMatrixProductsPerCycle == 0)
      continue;
    add(shape, /*transposes=*/false);
    if (needs.pointsOf(graph, roles.common) <= kShortSide)
      add(shape, /*transposes=*/true);
  }
  return settings;
}
