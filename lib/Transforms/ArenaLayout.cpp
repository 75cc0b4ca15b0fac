#include "ArenaLayout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <set>

using namespace mlir::luminal;

constexpr int64_t kMostBytes = int64_t{1} << 62;
/// Placing by size takes quadratic time.
constexpr size_t kMostPlacedBySize = 4096;

namespace {

/// Gives each request the smallest gap that holds it, or else the end.
class ArenaAllocator {
public:
  int64_t allocate(int64_t bytes) {
    auto gap = bySize.lower_bound({bytes, 0});
    if (gap == bySize.end()) {
      int64_t offset = used;
      used += bytes;
      peak = std::max(peak, used);
      return offset;
    }
    auto [size, offset] = *gap;
    removeGap(byOffset.find(offset));
    if (size > bytes)
      addGap(offset + bytes, size - bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (auto after = byOffset.find(end); after != byOffset.end())
      end += removeGap(after);
    if (auto next = byOffset.lower_bound(offset); next != byOffset.begin())
      if (auto before = std::prev(next);
          before->first + before->second == offset)
        offset -= removeGap(before);
    if (end == used)
      used = offset;
    else
      addGap(offset, end - offset);
  }

  int64_t size() const { return peak; }

private:
  void addGap(int64_t offset, int64_t bytes) {
    byOffset.emplace(offset, bytes);
    bySize.emplace(bytes, offset);
  }
  int64_t removeGap(std::map<int64_t, int64_t>::iterator gap) {
    int64_t bytes = gap->second;
    bySize.erase({bytes, gap->first});
    byOffset.erase(gap);
    return bytes;
  }

  std::map<int64_t, int64_t> byOffset;
  std::set<std::pair<int64_t, int64_t>> bySize;
  int64_t used = 0, peak = 0;
};

} // namespace

static std::optional<int64_t> placeInOrder(std::vector<Tenant> &tenants) {
  ArenaAllocator arena;
  std::multimap<size_t, const Tenant *> alive;
  for (Tenant &tenant : tenants) {
    for (auto oldest = alive.begin();
         oldest != alive.end() && oldest->first < tenant.first;
         oldest = alive.erase(oldest))
      arena.release(oldest->second->offset, oldest->second->bytes);
    tenant.offset = arena.allocate(tenant.bytes);
    if (arena.size() >= kMostBytes)
      return std::nullopt;
    alive.emplace(tenant.last, &tenant);
  }
  return arena.size();
}

/// The largest first, each at the lowest offset that is free all its life.
/// Stops as soon as the arena reaches `bound`.
static std::optional<int64_t> placeBySize(std::vector<Tenant> &tenants,
                                          int64_t bound) {
  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  llvm::stable_sort(order,
                    [](auto *a, auto *b) { return a->bytes > b->bytes; });
  std::vector<const Tenant *> placed;
  int64_t size = 0;
  for (Tenant *tenant : order) {
    int64_t offset = 0;
    for (const Tenant *other : placed)
      if (other->first <= tenant->last && tenant->first <= other->last &&
          other->offset - offset < tenant->bytes)
        offset = std::max(offset, other->offset + other->bytes);
    tenant->offset = offset;
    size = std::max(size, offset + tenant->bytes);
    if (size >= bound)
      return std::nullopt;
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Tenant::offset),
                  tenant);
  }
  return size;
}

std::optional<int64_t>
mlir::luminal::layOutArena(std::vector<Tenant> &tenants) {
  std::optional<int64_t> size = placeInOrder(tenants);
  if (!size || tenants.size() > kMostPlacedBySize)
    return size;
  std::vector<Tenant> copies = tenants;
  std::optional<int64_t> smaller = placeBySize(copies, *size);
  if (!smaller)
    return size;
  tenants = std::move(copies);
  return smaller;
}
