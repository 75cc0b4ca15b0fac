#include "Luminal/Dialect/Index.h"

#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::luminal;
using llvm::divideFloorSigned;

Index Index::variable(unsigned number, int64_t extent) {
  Index index;
  if (extent > 1)
    index.add({Kind::Variable, 1, number, nullptr, {0, extent - 1}});
  return index;
}

Index Index::from(AffineExpr expr, function_ref<Index(AffineExpr)> leaf) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return leaf(expr);
  Index lhs = from(binary.getLHS(), leaf), rhs = from(binary.getRHS(), leaf);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return rhs.terms.empty() ? lhs * rhs.offset : rhs * lhs.offset;
  case AffineExprKind::Mod:
    return lhs.mod(rhs.offset);
  case AffineExprKind::FloorDiv:
    return lhs.floorDiv(rhs.offset);
  default:
    return (lhs + (rhs.offset - 1)).floorDiv(rhs.offset);
  }
}

Index Index::from(AffineExpr expr, ArrayRef<int64_t> extents) {
  return from(expr, [&](AffineExpr leaf) {
    unsigned position = cast<AffineDimExpr>(leaf).getPosition();
    return variable(position, extents[position]);
  });
}

Index Index::from(AffineExpr expr, ArrayRef<Axis> axes) {
  return from(expr, [&](AffineExpr leaf) {
    if (auto dim = dyn_cast<AffineDimExpr>(leaf))
      return variable(dim.getPosition(), axes[dim.getPosition()].extent);
    return symbol(cast<AffineSymbolExpr>(leaf).getPosition());
  });
}

Index Index::flatten(ArrayRef<Index> subscripts, ArrayRef<int64_t> shape) {
  Index flat;
  for (auto [subscript, extent] : llvm::zip_equal(subscripts, shape))
    flat = flat * extent + subscript;
  return flat;
}

static bool sameAtom(const Index::Part &a, const Index::Part &b) {
  return a.kind == b.kind && a.value == b.value &&
         (!a.inner || *a.inner == *b.inner);
}

void Index::add(const Part &part) {
  auto *same =
      llvm::find_if(terms, [&](const Part &p) { return sameAtom(p, part); });
  if (same == terms.end()) {
    auto before = [](const Part &a, const Part &b) {
      return std::tie(a.kind, a.value) < std::tie(b.kind, b.value);
    };
    terms.insert(llvm::upper_bound(terms, part, before), part);
    return;
  }
  same->scale += part.scale;
  if (same->scale == 0)
    terms.erase(same);
}

/// (x floordiv d) * d + x mod d is x, and so is the same sum under a further
/// `mod`. Reshapes that undo each other leave these.
void Index::mergeDivisions() {
  for (const Part &low : terms) {
    if (low.kind != Kind::Remainder)
      continue;
    Index quotient = low.inner->floorDiv(low.value);
    for (const Part &high : terms) {
      if (high.kind == Kind::Variable || high.scale != low.scale * low.value)
        continue;
      Index atom = division(high.kind, *high.inner, high.value), whole;
      if (atom == quotient)
        whole = *low.inner;
      else if (high.kind == Kind::Remainder && *high.inner == quotient)
        whole = low.inner->mod(low.value * high.value);
      else
        continue;
      Index rest(offset);
      for (const Part &part : terms)
        if (&part != &low && &part != &high)
          rest.add(part);
      *this = rest + whole * low.scale;
      return;
    }
  }
}

Index Index::operator+(const Index &other) const {
  Index sum = *this;
  sum.offset += other.offset;
  for (const Part &part : other.terms)
    sum.add(part);
  sum.mergeDivisions();
  return sum;
}

Index Index::operator*(int64_t factor) const {
  if (factor == 0)
    return 0;
  Index product = *this;
  product.offset *= factor;
  for (Part &part : product.terms)
    part.scale *= factor;
  return product;
}

/// (q, r) with this = q * factor + r, where q takes all that divides evenly.
std::pair<Index, Index> Index::splitMultiples(int64_t factor) const {
  Index quotient(divideFloorSigned(offset, factor));
  Index rest(offset - quotient.offset * factor);
  for (Part part : terms) {
    bool divides = part.scale % factor == 0;
    part.scale /= divides ? factor : 1;
    (divides ? quotient : rest).terms.push_back(part);
  }
  return {quotient, rest};
}

/// A factor f of `divisor` such that this is q * f + r with r in [0, f), or 1.
int64_t Index::exactFactor(int64_t divisor) const {
  int64_t best = 1;
  for (const Part &part : terms) {
    int64_t factor = std::gcd(part.scale, divisor);
    if (factor > best && splitMultiples(factor).second.range().within(factor))
      best = factor;
  }
  return best;
}

Index Index::division(Kind kind, const Index &dividend, int64_t divisor) {
  Interval range = dividend.range();
  range = kind == Kind::Remainder
              ? Interval{0, divisor - 1}
              : Interval{divideFloorSigned(range.low, divisor),
                         divideFloorSigned(range.high, divisor)};
  Index index;
  index.add({kind, 1, divisor, std::make_shared<Index>(dividend), range});
  return index;
}

Index Index::floorDiv(int64_t divisor) const {
  auto [quotient, rest] = splitMultiples(divisor);
  int64_t low = divideFloorSigned(rest.range().low, divisor);
  if (low == divideFloorSigned(rest.range().high, divisor))
    return quotient + low;
  if (int64_t factor = rest.exactFactor(divisor); factor > 1)
    return quotient +
           rest.splitMultiples(factor).first.floorDiv(divisor / factor);
  const Part &first = rest.terms.front();
  if (rest.terms.size() == 1 && first.scale == 1 &&
      first.kind == Kind::Quotient && first.value <= INT64_MAX / 4 / divisor)
    return quotient + (*first.inner + rest.offset * first.value)
                          .floorDiv(first.value * divisor);
  return quotient + division(Kind::Quotient, rest, divisor);
}

Index Index::mod(int64_t divisor) const {
  Index rest = splitMultiples(divisor).second;
  int64_t low = divideFloorSigned(rest.range().low, divisor);
  if (low == divideFloorSigned(rest.range().high, divisor))
    return rest + -low * divisor;
  if (int64_t factor = rest.exactFactor(divisor); factor > 1) {
    auto [high, small] = rest.splitMultiples(factor);
    Index sum = high.mod(divisor / factor) * factor;
    // Without mergeDivisions, which could lead back here.
    sum.offset += small.offset;
    for (const Part &part : small.terms)
      sum.add(part);
    return sum;
  }
  const Part &first = rest.terms.front();
  if (rest.terms.size() == 1 && first.scale == 1 &&
      first.kind == Kind::Remainder && first.value % divisor == 0)
    return (*first.inner + rest.offset).mod(divisor);
  return division(Kind::Remainder, rest, divisor);
}

bool Index::operator==(const Index &other) const {
  return offset == other.offset && terms.size() == other.terms.size() &&
         llvm::all_of(terms, [&](const Part &a) {
           return llvm::any_of(other.terms, [&](const Part &b) {
             return a.scale == b.scale && sameAtom(a, b);
           });
         });
}

/// Far outside any tensor, yet safe to add up.
static int64_t saturatingProduct(int64_t a, int64_t b) {
  constexpr int64_t kHuge = int64_t{1} << 54;
  int64_t product = 0;
  if (llvm::MulOverflow(a, b, product))
    return (a < 0) == (b < 0) ? kHuge : -kHuge;
  return std::clamp(product, -kHuge, kHuge);
}

Interval Index::range() const {
  Interval sum{offset, offset};
  for (const Part &part : terms) {
    int64_t a = saturatingProduct(part.range.low, part.scale);
    int64_t b = saturatingProduct(part.range.high, part.scale);
    sum.low += std::min(a, b);
    sum.high += std::max(a, b);
  }
  return sum;
}

bool Index::uses(unsigned variable) const { return stride(variable) != 0; }

std::optional<int64_t> Index::stride(unsigned variable) const {
  int64_t stride = 0;
  for (const Part &part : terms) {
    if (part.inner && part.inner->uses(variable))
      return std::nullopt;
    if (!part.inner && part.value == variable)
      stride = part.scale;
  }
  return stride;
}

Index Index::substitute(function_ref<Index(const Part &)> replacement) const {
  Index sum(offset);
  for (const Part &part : terms) {
    Index atom =
        part.inner ? part.inner->substitute(replacement) : replacement(part);
    if (part.kind == Kind::Quotient)
      atom = atom.floorDiv(part.value);
    else if (part.kind == Kind::Remainder)
      atom = atom.mod(part.value);
    sum = sum + atom * part.scale;
  }
  return sum;
}

AffineExpr Index::toAffine(MLIRContext *context) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const Part &part : terms) {
    AffineExpr atom;
    if (part.kind == Kind::Quotient)
      atom = part.inner->toAffine(context).floorDiv(part.value);
    else if (part.kind == Kind::Remainder)
      atom = part.inner->toAffine(context) % part.value;
    else if (part.value < kFirstSymbol)
      atom = getAffineDimExpr(part.value, context);
    else
      atom = getAffineSymbolExpr(part.value - kFirstSymbol, context);
    sum = sum + atom * part.scale;
  }
  return sum + offset;
}

bool luminal::isIndexExpr(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return llvm::isInt<48>(constant.getValue());
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return true;
  if (!isIndexExpr(binary.getLHS()) || !isIndexExpr(binary.getRHS()))
    return false;
  auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (expr.getKind() == AffineExprKind::Add)
    return true;
  return constant &&
         (expr.getKind() == AffineExprKind::Mul || constant.getValue() > 0);
}

AffineMap luminal::simplifyIndexMap(AffineMap map, ArrayRef<int64_t> extents) {
  SmallVector<AffineExpr> results;
  for (AffineExpr expr : map.getResults())
    results.push_back(Index::from(expr, extents).toAffine(map.getContext()));
  return AffineMap::get(map.getNumDims(), 0, results, map.getContext());
}
