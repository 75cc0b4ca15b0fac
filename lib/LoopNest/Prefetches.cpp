#include "Luminal/LoopNest/Prefetches.h"

#include "Luminal/LoopNest/Dots.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;
using Loops = ArrayRef<const Loop *>;

/// A smaller tensor is likely to be in a core's own caches.
constexpr int64_t kLeastTensorBytes = 64 << 10;
/// Packed weights come from afar however few they are.
constexpr int64_t kLeastWordBytes = 4 << 10;
/// Two larger panels crowd those caches.
constexpr int64_t kMostPanelBytes = 320 << 10;

/// `address` at the first step of each of `loops`.
static Index atStart(const Index &address, Loops loops) {
  return address.substitute([&](const Index::Part &part) {
    bool isInner = llvm::any_of(
        loops, [&](const Loop *loop) { return loop->number == part.value; });
    return isInner ? 0 : Index::variable(part.value, part.range.high + 1);
  });
}

/// How many elements `loops` read, if those lie in a row; else 0.
static int64_t denseElements(const Statement &load, Loops loops) {
  int64_t points = 1, reach = 1;
  for (const Loop *loop : loops) {
    int64_t stride = load.address.stride(loop->number).value_or(-1);
    reach += stride * (loop->steps - 1);
    if (stride < 0 ||
        llvm::MulOverflow(points, stride ? loop->steps : 1, points))
      return 0;
  }
  return points == reach ? points : 0;
}

/// A panel is a stretch that one step of `outer` reads several times. Its first
/// pass waits for memory and the others leave memory idle, so together they
/// fetch the next panel.
static std::optional<Prefetch> nextPanel(const Statement &load,
                                         const Loop &outer, Loops inner) {
  // A smaller panel is soon read.
  constexpr int64_t kLeastBytes = 1 << 10;
  // With more passes than this, the first hardly matters.
  constexpr double kMostPasses = 128;
  if (load.variesAlong(*inner.front()))
    return std::nullopt;
  int64_t size = denseElements(load, inner),
          next = load.address.stride(outer.number).value_or(0);
  if (size * load.bytes() < kLeastBytes ||
      size * load.bytes() > kMostPanelBytes || next < size)
    return std::nullopt;

  Prefetch fetch{&load, nullptr, atStart(load.address, inner) + next, size};
  double passes = 1;
  for (const Loop *loop : inner.take_until(std::mem_fn(&Loop::isFlat))) {
    passes *= load.variesAlong(*loop) ? 1 : static_cast<double>(loop->steps);
    fetch.home = loop;
    fetch.elements = llvm::divideCeilSigned(fetch.elements, loop->steps);
    fetch.address = fetch.address +
                    Index::variable(loop->number, loop->steps) * fetch.elements;
  }
  return passes <= kMostPasses ? std::optional(fetch) : std::nullopt;
}

/// Whether `path` reads the same lines many times while a core's caches hold
/// them.
static bool staysNear(const Statement &load, Loops path) {
  constexpr double kManyPasses = 8;
  double bytes = static_cast<double>(load.bytes()), passes = 1;
  for (const Loop *loop : llvm::reverse(path)) {
    if (load.variesAlong(*loop))
      bytes *= static_cast<double>(loop->steps);
    else if (!loop->isFlat() && bytes <= 2 * kMostPanelBytes)
      passes *= static_cast<double>(loop->steps);
  }
  return passes >= kManyPasses;
}

/// A factor that is read in a row and used at length is asked for too slowly to
/// keep the hardware's own prefetcher far enough ahead.
static std::optional<Prefetch> aheadInStream(const Statement &load,
                                             const Loop &block, Loops flat) {
  constexpr int64_t kDistanceBytes = 2 << 10, kLeastSteps = 16;
  // A longer burst of requests holds up the loads behind it.
  constexpr int64_t kMostStepBytes = 256;
  int64_t size = denseElements(load, flat);
  if (size < 2 || size * load.bytes() > kMostStepBytes ||
      load.address.stride(block.number) != size || block.steps < kLeastSteps ||
      llvm::all_of(
          flat, [&](const Loop *loop) { return load.variesAlong(*loop); }))
    return std::nullopt;
  return Prefetch{&load, &block,
                  atStart(load.address, flat) + kDistanceBytes / load.bytes(),
                  size};
}

/// Words that are unpacked take so many instructions that few of their lines
/// are in flight, so each load asks for a later one.
static std::optional<Prefetch> besideLoad(const Statement &load) {
  constexpr int64_t kDistanceBytes = 4 << 10;
  if (!load.home->is(Mapping::Lanes) ||
      load.address.stride(load.home->number) != 1)
    return std::nullopt;
  return Prefetch{&load, load.home,
                  load.address + kDistanceBytes / load.bytes(), 1};
}

/// The rows of a register tile that is read or written beside a loop arrive
/// while that loop runs.
static void addTile(const Statement &access, const Loop &block, Loops flat,
                    std::vector<Prefetch> &fetches) {
  constexpr int64_t kMostRows = 16;
  if (flat.size() != 2 || !flat[1]->is(Mapping::Lanes) ||
      flat[0]->steps > kMostRows ||
      access.address.stride(flat[1]->number) != 1 ||
      llvm::none_of(block.body, [](Item item) {
        return isa<Loop *>(item) && !cast<Loop *>(item)->isFlat();
      }))
    return;
  int64_t stride = access.address.stride(flat[0]->number).value_or(0);
  for (int64_t row = 0; stride && row < flat[0]->steps; ++row)
    fetches.push_back({&access, &block,
                       atStart(access.address, flat) + row * stride,
                       flat[1]->steps});
}

std::vector<Prefetch> luminal::findPrefetches(const LoopNest &nest) {
  std::vector<Prefetch> fetches;
  bool unpacks = llvm::any_of(nest.statements, isDot);
  for (const Statement &access : nest.statements) {
    bool isLoad = access.kind == Kind::Load && access.operands.empty();
    if (!isLoad && access.kind != Kind::Store)
      continue;
    Value tensor = isLoad ? access.op->getOperand(0) : access.op->getResult(0);
    if (cast<ShapedType>(tensor.getType()).getNumElements() * access.bytes() <
        (unpacks ? kLeastWordBytes : kLeastTensorBytes))
      continue;
    SmallVector<const Loop *, 12> path;
    for (const Loop *loop = access.home; loop->parent; loop = loop->parent)
      path.insert(path.begin(), loop);
    Loops flat = Loops(path).drop_until(std::mem_fn(&Loop::isFlat));
    size_t blocks = path.size() - flat.size();
    if (blocks == 0)
      continue;

    std::optional<Prefetch> fetch;
    if (isLoad && unpacks && !staysNear(access, path))
      fetch = besideLoad(access);
    for (size_t i = 0; isLoad && !fetch && i + 1 < blocks; ++i)
      fetch = nextPanel(access, *path[i], Loops(path).drop_front(i + 1));
    if (isLoad && !fetch && !staysNear(access, path))
      fetch = aheadInStream(access, *path[blocks - 1], flat);
    if (fetch)
      fetches.push_back(*fetch);
    else
      addTile(access, *path[blocks - 1], flat, fetches);
  }
  return fetches;
}
