#include "AxisUnifier.h"

using namespace mlir;
using namespace mlir::luminal;

Dim AxisUnifier::fresh(int64_t extent) {
  if (extent == 1)
    return {};
  extents.push_back(extent);
  links.emplace_back();
  return {static_cast<unsigned>(extents.size() - 1)};
}

Dim AxisUnifier::atoms(const Dim &dim) const {
  Dim result, pending(dim.rbegin(), dim.rend());
  while (!pending.empty()) {
    unsigned axis = pending.pop_back_val();
    if (links[axis].empty())
      result.push_back(axis);
    pending.append(links[axis].rbegin(), links[axis].rend());
  }
  return result;
}

Index AxisUnifier::position(const Dim &dim) const {
  Index flat;
  for (unsigned axis : atoms(dim))
    flat = flat * extents[axis] + Index::variable(axis, extents[axis]);
  return flat;
}

Index AxisUnifier::resolve(const Index &index) const {
  return index.substitute([&](const Index::Part &part) {
    return part.value < Index::kFirstSymbol
               ? position({static_cast<unsigned>(part.value)})
               : Index::symbol(part.value - Index::kFirstSymbol);
  });
}

void AxisUnifier::separate(ArrayRef<Dim> dims) {
  Dim all;
  for (const Dim &dim : dims)
    llvm::append_range(all, dim);
  if (all.size() > 1 && !llvm::is_contained(values, all))
    values.push_back(all);
}

bool AxisUnifier::link(Dim a, Dim b, SmallVectorImpl<unsigned> &linked) {
  while (!(a = atoms(a)).empty() && !(b = atoms(b)).empty()) {
    unsigned small = a.front(), large = b.front();
    if (small == large) {
      a.erase(a.begin());
      b.erase(b.begin());
      continue;
    }
    if (std::pair(extents[small], small) > std::pair(extents[large], large))
      std::swap(small, large);
    if (extents[large] % extents[small])
      return false;
    Dim parts = fresh(extents[large] / extents[small]);
    parts.insert(parts.begin(), small);
    links[large] = parts;
    linked.push_back(large);
    // `small` may come up again in a later part of the same dimension.
    for (const Dim &dim : {atoms(a), atoms(b)})
      if (llvm::count(dim, small) > 1)
        return false;
  }
  return true;
}

bool AxisUnifier::unify(const Dim &a, const Dim &b) {
  auto repeats = [&](const Dim &value) {
    Dim all = atoms(value);
    llvm::sort(all);
    return std::ranges::adjacent_find(all) != all.end();
  };
  SmallVector<unsigned> linked;
  if (link(a, b, linked) && (linked.empty() || llvm::none_of(values, repeats)))
    return true;
  for (unsigned axis : linked)
    links[axis].clear();
  return false;
}

bool AxisUnifier::factorOnce(const Index &index) {
  for (const Index::Part &division : index.parts()) {
    if (!division.inner)
      continue;
    if (factorOnce(*division.inner))
      return true;
    // With an offset the pieces would not line up with the quotient.
    if (division.inner->constant() != 0)
      continue;
    for (const Index::Part &part : division.inner->parts()) {
      if (part.inner || part.value >= Index::kFirstSymbol || part.scale < 0 ||
          division.value % part.scale)
        continue;
      int64_t factor = division.value / part.scale, whole = extents[part.value];
      if (factor == 1 || factor >= whole || whole % factor)
        continue;
      Dim parts = {fresh(whole / factor).front(), fresh(factor).front()};
      links[part.value] = parts;
      return true;
    }
  }
  return false;
}

void AxisUnifier::factorFor(const Index &index) {
  while (factorOnce(resolve(index))) {
  }
}
