#include "StepRanges.h"

using namespace mlir;
using namespace mlir::luminal;

static Bound join(const Bound &a, const Bound &b, bool isLeast) {
  auto covers = [&](const Bound &x, const Bound &y) {
    if (x == y || (x.isLeast == isLeast && llvm::is_contained(x.parts, y)))
      return true;
    Interval lead = (y.value + x.value * -1).range();
    return x.parts.empty() && y.parts.empty() &&
           (isLeast ? lead.low >= 0 : lead.high <= 0);
  };
  if (covers(a, b) || covers(b, a))
    return covers(a, b) ? a : b;
  return {0, {a, b}, isLeast};
}

StepRange luminal::hull(const StepRange &a, const StepRange &b) {
  auto isEmpty = [](const StepRange &range) { return range.end == Bound{0}; };
  if (isEmpty(a) || isEmpty(b))
    return isEmpty(a) ? b : a;
  return {join(a.begin, b.begin, true), join(a.end, b.end, false)};
}

StepRange luminal::overlap(const StepRange &a, const StepRange &b) {
  return {join(a.begin, b.begin, false), join(a.end, b.end, true)};
}

static size_t sizeOf(const Bound &bound) {
  size_t size = 1;
  for (const Bound &part : bound.parts)
    size += sizeOf(part);
  return size;
}

bool luminal::isUnwieldy(const StepRange &range) {
  constexpr size_t kLargest = 96;
  return sizeOf(range.begin) + sizeOf(range.end) > kLargest;
}

Steps::Steps(const Loop &loop) : loop(loop) {
  for (const Loop *outer = &loop; outer; outer = outer->parent)
    if (!outer->is(Mapping::Lanes))
      known.insert(outer->number);
}

static Interval rangeOf(const Bound &bound) {
  if (bound.parts.empty())
    return bound.value.range();
  Interval range = rangeOf(bound.parts.front());
  auto pick = [&](int64_t a, int64_t b) {
    return bound.isLeast ? std::min(a, b) : std::max(a, b);
  };
  for (const Bound &part : llvm::drop_begin(bound.parts)) {
    Interval own = rangeOf(part);
    range = {pick(range.low, own.low), pick(range.high, own.high)};
  }
  return range;
}

bool Steps::areAllIn(const StepRange &range) const {
  return rangeOf(range.begin).high <= 0 && rangeOf(range.end).low >= loop.steps;
}

static int64_t typicalValue(const Bound &bound) {
  if (bound.parts.empty())
    return bound.value
        .substitute([](const Index::Part &part) -> Index {
          return (part.range.high + 1) / 2;
        })
        .constant();
  auto values = llvm::map_to_vector(bound.parts, typicalValue);
  return bound.isLeast ? *llvm::min_element(values)
                       : *llvm::max_element(values);
}

int64_t Steps::typicalCount(const StepRange &range) const {
  return std::max<int64_t>(0,
                           std::min(loop.steps, typicalValue(range.end)) -
                               std::max<int64_t>(0, typicalValue(range.begin)));
}

/// A bound on `index` during one step, in the known variables.
Index Steps::extreme(const Index &index, bool highest) const {
  Index bound = index.constant();
  for (const Index::Part &part : index.parts()) {
    bool up = highest == (part.scale > 0);
    Index atom = up ? part.range.high : part.range.low;
    if (part.kind == Index::Kind::Quotient)
      atom = extreme(*part.inner, up).floorDiv(part.value);
    else if (!part.inner && (known.contains(part.value) ||
                             part.value >= LoopNest::kFirstScalar))
      atom = Index::variable(part.value, part.range.high + 1);
    bound = bound + atom * part.scale;
  }
  return bound;
}

StepRange Steps::whereHolds(const Index &margin) const {
  constexpr int64_t kLargest = int64_t{1} << 58;
  Index highest = extreme(margin, true);
  Interval range = highest.range();
  if (range.low >= 0 || range.high < 0)
    return range.high < 0 ? none() : all();
  auto fitsTimes = [&](int64_t factor) {
    return std::max(-range.low, range.high + 1) < kLargest / factor;
  };

  // A quotient of the step lies within 1 of the exact one.
  for (const Index::Part &part : highest.parts()) {
    if (!part.inner || !part.inner->uses(loop.number))
      continue;
    if (!fitsTimes(part.value))
      return all();
    Index rest = highest + part.inner->floorDiv(part.value) * -part.scale;
    Index dividend = *part.inner + (part.scale < 0 ? 1 - part.value : 0);
    return rest.stride(loop.number)
               ? whereHolds(rest * part.value + dividend * part.scale)
               : all();
  }

  int64_t slope = highest.stride(loop.number).value_or(0);
  Index rest = highest + Index::variable(loop.number, loop.steps) * -slope;
  if (slope > 0)
    return {{(rest * -1 + (slope - 1)).floorDiv(slope)}, {loop.steps}};
  if (slope < 0)
    return {{0}, {rest.floorDiv(-slope) + 1}};
  // All steps or none, as the outer loops decide.
  if (!fitsTimes(loop.steps))
    return all();
  return {{rest * -loop.steps}, {(rest + 1) * loop.steps}};
}
