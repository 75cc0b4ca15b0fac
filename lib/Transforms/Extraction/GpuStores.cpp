// Where a value lives on a GPU: in each thread that needs it, or once for the
// workgroup, in shared memory.

#include "TermBuilder.h"

using namespace mlir;
using namespace mlir::luminal;

static bool hasMapping(const Path &loops, Mapping mapping) {
  return llvm::any_of(
      loops, [&](OpenLoop open) { return open.loop.mapping == mapping; });
}

static bool isRepetition(OpenLoop open) {
  return open.hidden && open.loop.mapping == Mapping::Serial;
}

/// The digits along which the largest tensor behind `step` is contiguous.
DigitSet TermBuilder::grainOf(const Step &step) {
  if (step.stored && step.stored->digits.empty())
    return {};
  if (SmallVector<AffineExpr> subscripts = plan.subscriptsOf(step);
      !subscripts.empty())
    return DigitSet::of(subscripts.back());
  if (auto view = dyn_cast_or_null<ReindexOp>(step.node);
      view && tiling.fragments) {
    Substitution replaced = view.getSubstitution();
    DigitSet grain;
    for (unsigned axis :
         DigitSet::of(plan.layoutOf(*step.stored).subscripts.back()).axes())
      grain |= replaced.contains(axis) ? DigitSet::of(replaced[axis])
                                       : DigitSet::of(axis);
    return grain;
  }
  const Step *largest = nullptr;
  auto size = [](const Step *operand) {
    return operand->term->digits.axes().size();
  };
  for (const Step *operand : step.operands)
    if (!operand->readsNothing && (!largest || size(operand) > size(largest)))
      largest = operand;
  return largest ? grainOf(*largest) : DigitSet();
}

/// Whether neighbouring lanes would load elements that lie apart.
bool TermBuilder::isAgainstGrain(const Step &step, const Path &loops) {
  if (plan.subscriptsOf(step).empty())
    return false;
  DigitSet grain = grainOf(step);
  return !grain.empty() && llvm::any_of(loops, [&](OpenLoop open) {
    return !open.hidden && open.loop.mapping == Mapping::ThreadsX &&
           !grain.contains(open.loop.digit);
  });
}

/// The elements of a tile, or those that one thread holds. It saturates.
int64_t TermBuilder::countHeld(ArrayRef<TileDigit> tile, bool isShared) const {
  constexpr int64_t kHuge = 1 << 24;
  int64_t count = 1;
  for (TileDigit loop : tile) {
    const Axis &axis = tiling.axis(loop.digit.axis);
    int64_t steps = loop.digit.level + 1 == kDigits
                        ? axis.sizes.back()
                        : axis.steps(loop.digit.level);
    if (!isShared && loop.isOnThreads() && tiling.workgroup)
      steps = llvm::divideCeilSigned(
          steps, (*tiling.workgroup)[loop.dimension()].threads);
    count = std::min(kHuge, count * std::min(kHuge, steps));
  }
  return count;
}

/// A small tile is filled outside the loops that would repeat it. Another is
/// filled for each step of the first digits, or further in if it must be to
/// fit.
std::optional<size_t> TermBuilder::homeInShared(const Step &step,
                                                const Path &loops) {
  /// For padding, and for the partial results of subgroups.
  constexpr double kSpare = 0.1;
  int64_t all = graph.target.gpu ? graph.target.gpu->groupSharedBytes : 0;
  auto left = static_cast<int64_t>(static_cast<double>(all) * (1 - kSpare));
  for (const auto &[tile, bytes] : staged)
    left -= tile.first == &step ? 0 : bytes;
  size_t least = countGroupLoops(loops), most = deepestHome(loops);
  auto fits = [&](size_t kept, int64_t room) {
    return kept < loops.size() &&
           countHeld(tileAfter(loops, kept), /*isShared=*/true) *
                   elementBytes(step.term->element) <=
               room;
  };
  if (size_t once = countUntil(loops, isRepetition);
      once < most && fits(once, std::min(left, all / 4)))
    return once;
  size_t kept = countUntil(
      loops, [](OpenLoop open) { return open.loop.digit.level > 0; });
  for (kept = std::clamp(kept, least, most); kept <= most; ++kept)
    if (fits(kept, left))
      return kept;
  return std::nullopt;
}

/// By default, rows that different lanes read start 16 bytes further each.
SmallVector<int64_t> TermBuilder::padding(const Step &step,
                                          ArrayRef<TileDigit> tile,
                                          const Path &loops) {
  size_t rows = tile.size();
  while (rows && tile[rows - 1].digit.axis == tile.back().digit.axis)
    --rows;
  if (!rows || !permits(permit::kPad))
    return {};
  int64_t vector = graph.target.vectorBytes / elementBytes(step.term->element);
  Options options{0, vector, 2 * vector};
  if (!hasMapping(loops, Mapping::Matrix))
    options.push_back(1);
  if (hasMapping(loops, Mapping::Matrix) ||
      llvm::any_of(loops, [&](OpenLoop open) {
        return !open.hidden && open.loop.isOnThreads() &&
               open.loop.digit != tile.back().digit;
      }))
    std::swap(options[0], options[1]);
  SmallVector<int64_t> gaps(tile.size());
  gaps[rows - 1] = answers.ask(Topic::Pad, step.term->number, options);
  if (!gaps[rows - 1])
    return {};
  kernel.rules.insert(permit::kPad.name);
  return gaps;
}

/// A plain copy is dealt to all threads along the grain of its source. What
/// takes loops of its own is computed by the threads of its axes.
Value TermBuilder::stage(const Step &step, const Path &loops, size_t kept) {
  const TermClass &term = *step.term;
  Path outer(loops.begin(), loops.begin() + kept);
  Tile tile = tileAfter(loops, kept);
  staged[{&step, outer}] =
      countHeld(tile, /*isShared=*/true) * elementBytes(term.element);
  if (step.hasLoops) {
    tile = tiling.order(digitsIn(tile));
  } else {
    DigitSet grain = grainOf(step);
    std::ranges::stable_partition(
        tile, [&](TileDigit loop) { return !grain.contains(loop.digit); });
    for (TileDigit &loop : tile)
      loop.mapping = Mapping::Dealt;
  }

  Path inner = extended(outer, tile);
  DigitSet around = std::exchange(reduced, {});
  Value input = packed(step, inner);
  input = input ? input : compute(step, inner);
  reduced = around;
  // The kernel's other loops over the same threads read it from registers.
  if (Operation *offer = term.offer(Memory::Register);
      offer && step.hasLoops && step.sharedAcross && onlyFlat(tile))
    input = keep(offer, input, tile, Memory::Register);
  return keep(term.offer(Memory::Cache), input, tile, Memory::Shared,
              padding(step, tile, loops),
              [&](ContiguousOp op) { askCopy(op, outer); });
}

/// By default, a value that would be computed again is kept if it is small.
Value TermBuilder::keptByThread(const Step &step, const Step *user,
                                const Path &loops) {
  constexpr int64_t kMostHeld = 64;
  size_t fit = countUntil(loops, [&](OpenLoop open) {
    return isRepetition(open) ||
           (step.sharedAcross && step.sharedAcross->contains(open.loop.digit));
  });
  if (size_t inStep = countThrough(loops, plan.running);
      inStep && step.sharedAcross)
    fit = std::min(fit, inStep);
  fit = std::clamp(fit, countGroupLoops(loops), deepestHome(loops));
  Tile rest = tileAfter(loops, fit);
  bool usual = !step.runs() && !plan.walksSteps(step) && !isCheapMask(step) &&
               (step.sharedAcross || llvm::any_of(loops, isRepetition)) &&
               countHeld(rest, /*isShared=*/false) <= kMostHeld;
  if (step.reduces() || step.stored || isLeaf(step.node))
    usual &= onlyFlat(rest) != step.reduces();

  size_t kept = place(Topic::Store, step, loops,
                      usual ? std::optional(fit) : std::nullopt);
  if (kept >= loops.size() || leaves(step, user))
    return {};
  Tile tile = tiling.arrange(tileAfter(loops, kept));
  Operation *offer =
      onlyFlat(tile) ? step.term->offer(Memory::Register) : nullptr;
  offer = offer ? offer : step.term->offer(Memory::Cache);
  if (!offer)
    return {};
  Path inner = extended(Path(loops.begin(), loops.begin() + kept), tile);
  Value input = packed(step, inner);
  // A thread's indexed tile lies in global memory, behind the same cache that
  // the factors of fragments stream through.
  Memory memory = onlyFlat(tile)     ? Memory::Register
                  : tiling.fragments ? Memory::Shared
                                     : Memory::Cache;
  return keep(offer, input ? input : compute(step, inner), tile, memory);
}

/// By default, shared memory holds what several threads need at the steps of a
/// reduction, and what lanes would load against its grain.
Value TermBuilder::storedOnGpu(const Step &step, const Step *user,
                               const Path &around) {
  const TermClass &term = *step.term;
  Path loops = visible(around, term.digits);
  if (atLoad || loops.empty() || hasMapping(loops, Mapping::Dealt) ||
      (!term.offer(Memory::Cache) && !term.offer(Memory::Register)))
    return {};
  bool isReused = llvm::any_of(around, [&](OpenLoop open) {
    return open.loop.isOnThreads() && !open.hidden &&
           !term.digits.contains(open.loop.digit);
  });
  bool isTransposed = isAgainstGrain(step, loops);
  if (!term.offer(Memory::Cache) || (!isReused && !isTransposed) || step.runs())
    return keptByThread(step, user, loops);

  std::optional<size_t> home = homeInShared(step, loops);
  DigitSet held = home ? digitsIn(tileAfter(loops, *home)) : DigitSet();
  bool pays =
      !isCheapMask(step) && ((isReused && !(held & reduced).empty()) ||
                             (isTransposed && !(held & grainOf(step)).empty()));
  if (!answers.askWhether(Topic::Share, term.number,
                          pays && answers.askWhether(Topic::Stage, 0, true)))
    return keptByThread(step, user, loops);
  size_t kept = place(Topic::Store, step, loops, home);
  return kept >= loops.size() || leaves(step, user) ? Value()
                                                    : stage(step, loops, kept);
}

/// Maps the last digit of a reduction whose accumulators are `tile`.
void TermBuilder::mapReduced(const Step &step, Tile &over,
                             ArrayRef<TileDigit> tile) {
  tiling.mapToThreads(over, tile);
  TileDigit &last = over.back();
  const Axis &axis = tiling.axis(last.digit.axis);
  if (axis.steps(last.digit.level) == 1)
    return;
  if (last.isOnThreads() && permits(permit::kReduceThreads))
    kernel.rules.insert(permit::kReduceThreads.name);
  else if (last.isOnThreads())
    last.mapping = Mapping::Serial;

  bool fits = tiling.fragments
                  ? step.factors[0] && last.digit.axis == step.depth &&
                        axis.sizes.back() % kFragmentSide == 0
                  : tiling.matrix && step.sumsHalves() &&
                        !graph.axes[ReduceOp(step.node).getAxis()].dynamic &&
                        axis.sizes.back() % tiling.matrix->k == 0;
  if (!fits || last.digit.level + 1 < kDigits || tile.size() != 2 ||
      tile[0].mapping != Mapping::ThreadsY ||
      tile[1].mapping != Mapping::ThreadsX)
    return;
  std::array<DigitSet, 2> sides;
  for (auto [side, narrow, factor] :
       llvm::zip(sides, step.factors, step.operands[0]->operands)) {
    const TermClass &half = *(narrow ? narrow : factor->half())->term;
    side = half.digits & digitsIn(tile);
    if (!half.offer(Memory::Cache) || !half.digits.contains(last.digit) ||
        side.axes().size() != 1)
      return;
  }
  if (sides[0] != sides[1])
    last.mapping = Mapping::Matrix;
}

/// The matrix unit reads both factors from tiles, before they widen.
Value TermBuilder::matrixProduct(const Step &sum, const Path &around) {
  const Step &product = *sum.operands.front();
  auto asItIs = [](Operation *) {};
  SmallVector<Value, 2> factors;
  for (auto [narrow, factor] : llvm::zip(sum.factors, product.operands)) {
    const Step &half = narrow ? *narrow : *factor->half();
    Path loops = visible(around, half.term->digits);
    Value tile =
        tiling.fragments
            ? fragmentFactor(half, around, *tiling.fragments)
            : stage(half, loops,
                    homeInShared(half, loops).value_or(deepestHome(loops)));
    factors.push_back(&half == factor ? tile : copy(*factor, tile, asItIs));
  }
  note(product.node);
  return copy(product, factors, asItIs);
}
