#include "Subscripts.h"

#include "Luminal/Dialect/Index.h"

using namespace mlir;
using namespace mlir::luminal;

Subscripts Subscripts::substitute(const Substitution &substitution,
                                  ValueRange newSymbols,
                                  ArrayRef<Axis> axes) const {
  llvm::SetVector<Value> used;
  auto renumber = [&](const Index &index, ValueRange terms,
                      function_ref<Index(const Index::Part &)> onAxis) {
    return index.substitute([&](const Index::Part &part) {
      if (part.value < Index::kFirstSymbol)
        return onAxis(part);
      Value term = terms[part.value - Index::kFirstSymbol];
      used.insert(term);
      return Index::symbol(llvm::find(used, term) - used.begin());
    });
  };
  auto keep = [&](const Index::Part &part) {
    return Index::variable(part.value, axes[part.value].extent);
  };
  auto replace = [&](const Index::Part &part) {
    auto found = substitution.find(part.value);
    return found == substitution.end()
               ? keep(part)
               : renumber(Index::from(found->second, axes), newSymbols, keep);
  };

  Subscripts result;
  for (AffineExpr index : indices)
    result.indices.push_back(
        renumber(Index::from(index, axes), symbols, replace)
            .toAffine(index.getContext()));
  llvm::append_range(result.symbols, used);
  return result;
}

double luminal::countPoints(DigitSet digits, ArrayRef<Axis> axes) {
  double points = 1;
  for (unsigned axis : digits.axes())
    points *= static_cast<double>(axes[axis].extent);
  return points;
}
