#include "Luminal/LoopNest/Panels.h"

using namespace mlir;
using namespace mlir::luminal;

/// A smaller panel is soon read, and two larger ones crowd a core's caches.
constexpr int64_t kLeastBytes = 1 << 10, kMostBytes = 320 << 10;
/// With more passes than this, the first hardly matters.
constexpr int64_t kMostPasses = 128;

/// The fetch for the panels of `outer`, which `inner` read.
static std::optional<PanelFetch> fetchFor(const Statement &load,
                                          const Loop &outer,
                                          ArrayRef<const Loop *> inner) {
  int64_t points = 1, reach = 1, passes = 1;
  for (const Loop *loop : inner) {
    std::optional<int64_t> stride = load.address.stride(loop->number);
    if (!stride || *stride < 0)
      return std::nullopt;
    reach += *stride * (loop->steps - 1);
    if (*stride)
      points *= loop->steps;
    else if (!loop->isFlat())
      passes *= loop->steps;
    if (reach * load.bytes() > kMostBytes || passes > kMostPasses ||
        points > reach)
      return std::nullopt;
  }
  std::optional<int64_t> next = load.address.stride(outer.number);
  if (points != reach || reach * load.bytes() < kLeastBytes || passes == 1 ||
      next.value_or(0) < reach)
    return std::nullopt;

  Index start = load.address.substitute([&](const Index::Part &part) {
    bool isInner = llvm::any_of(
        inner, [&](const Loop *loop) { return loop->number == part.value; });
    return isInner ? 0 : Index::variable(part.value, part.range.high + 1);
  });
  PanelFetch fetch{&load, nullptr, start + next.value_or(0), reach};
  for (const Loop *loop : inner) {
    if (loop->isFlat())
      break;
    fetch.home = loop;
    fetch.elements = llvm::divideCeilSigned(fetch.elements, loop->steps);
    fetch.address = fetch.address +
                    Index::variable(loop->number, loop->steps) * fetch.elements;
  }
  return fetch;
}

std::vector<PanelFetch> luminal::findPanelFetches(const LoopNest &nest) {
  std::vector<PanelFetch> fetches;
  for (const Statement &load : nest.statements) {
    if (load.kind != Statement::Kind::Load || !load.operands.empty())
      continue;
    SmallVector<const Loop *, 12> path;
    for (const Loop *loop = load.home; loop->parent; loop = loop->parent)
      path.insert(path.begin(), loop);
    for (size_t i = 0; i + 1 < path.size() && !path[i + 1]->isFlat(); ++i) {
      if (!load.variesAlong(*path[i]) || load.variesAlong(*path[i + 1]))
        continue;
      if (auto fetch = fetchFor(load, *path[i], ArrayRef(path).slice(i + 1))) {
        fetches.push_back(*fetch);
        break;
      }
    }
  }
  return fetches;
}
