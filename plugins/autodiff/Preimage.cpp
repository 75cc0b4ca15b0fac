// Each quotient and remainder becomes an unknown of its own, which leaves
// linear equations. One is solved like a number for its digits, from the
// largest coefficient down. Unknowns that are no such digits become free
// variables.

#include "Preimage.h"

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

namespace {

struct Unknown {
  /// In the variables of the domain. It lies from 0 to below `extent`.
  Index meaning;
  int64_t extent;
  /// In the variables of the preimage.
  std::optional<Index> solution;
  bool isFree = false;
};

/// The sum of coefficients times unknowns is `total`.
struct Equation {
  std::map<size_t, int64_t> coefficients;
  Index total;
};

/// How an equation is solved.
struct Plan {
  /// From the smallest coefficient.
  SmallVector<size_t> digits;
  SmallVector<size_t> free;
  /// The number of values of the free ones, and of the digits.
  double cost = 1, gain = 1;
};

class Solver {
public:
  Solver(ArrayRef<Index> map, ArrayRef<int64_t> domain,
         ArrayRef<int64_t> range);
  Preimage solve();

private:
  void addEquation(const Index &index, const Index &total);
  void addTerms(Equation &equation, const Index &index);
  size_t divide(const Index &dividend, int64_t divisor);
  Plan plan(const Equation &equation) const;
  void apply(const Equation &equation, const Plan &plan);
  void setFree(size_t unknown);

  ArrayRef<Index> map;
  size_t rank;
  SmallVector<int64_t> extents;
  std::vector<Unknown> unknowns;
  std::vector<Equation> equations;
  struct Division {
    Index dividend;
    int64_t divisor;
    /// The remainder is the next one.
    size_t quotient;
  };
  std::vector<Division> divisions;
};

} // namespace

Solver::Solver(ArrayRef<Index> map, ArrayRef<int64_t> domain,
               ArrayRef<int64_t> range)
    : map(map), rank(domain.size()), extents(range) {
  for (auto [variable, extent] : llvm::zip(positions(domain), domain))
    unknowns.push_back({variable, extent});
  SmallVector<Index> point = positions(range);
  // A run of dimensions, taken as one, undoes the divisions of a reshape.
  for (size_t count = 1; count <= map.size(); ++count) {
    for (size_t first = 0; first + count <= map.size(); ++first) {
      ArrayRef<int64_t> shape = range.slice(first, count);
      addEquation(Index::flatten(map.slice(first, count), shape),
                  Index::flatten(ArrayRef(point).slice(first, count), shape));
    }
  }
}

void Solver::addEquation(const Index &index, const Index &total) {
  Equation equation{{}, total};
  addTerms(equation, index);
  equations.push_back(std::move(equation));
}

void Solver::addTerms(Equation &equation, const Index &index) {
  equation.total = equation.total + -index.constant();
  for (const Index::Part &part : index.parts()) {
    size_t unknown = part.inner ? divide(*part.inner, part.value) : part.value;
    if (part.kind == Index::Kind::Remainder)
      ++unknown;
    else if (part.kind == Index::Kind::Quotient)
      equation.total = equation.total + -part.scale * part.range.low;
    equation.coefficients[unknown] += part.scale;
  }
}

size_t Solver::divide(const Index &dividend, int64_t divisor) {
  for (const Division &known : divisions)
    if (known.divisor == divisor && known.dividend == dividend)
      return known.quotient;
  int64_t low = llvm::divideFloorSigned(dividend.range().low, divisor);
  int64_t high = llvm::divideFloorSigned(dividend.range().high, divisor);
  size_t quotient = unknowns.size();
  unknowns.push_back({dividend.floorDiv(divisor) + -low, high - low + 1});
  unknowns.push_back({dividend.mod(divisor), divisor});
  divisions.push_back({dividend, divisor, quotient});
  Equation equation{{{quotient, -divisor}, {quotient + 1, -1}}, low * divisor};
  addTerms(equation, dividend);
  equations.push_back(std::move(equation));
  return quotient;
}

/// Tries each unknown as the one that must be a digit.
Plan Solver::plan(const Equation &equation) const {
  SmallVector<size_t> open;
  for (auto [unknown, coefficient] : equation.coefficients)
    if (coefficient && !unknowns[unknown].solution)
      open.push_back(unknown);
  auto weight = [&](size_t unknown) {
    return std::abs(equation.coefficients.at(unknown));
  };
  llvm::stable_sort(open,
                    [&](size_t a, size_t b) { return weight(a) < weight(b); });
  Plan best{.cost = INFINITY};
  for (size_t wanted : open) {
    Plan tried;
    int64_t reach = 0;
    bool isBelow = true;
    for (size_t unknown : open) {
      int64_t extent = unknowns[unknown].extent;
      int64_t further = reach + weight(unknown) * (extent - 1);
      isBelow &= unknown != wanted;
      bool fits =
          weight(unknown) > reach && (!isBelow || further < weight(wanted));
      (fits ? tried.digits : tried.free).push_back(unknown);
      (fits ? tried.gain : tried.cost) *= static_cast<double>(extent);
      reach = fits ? further : reach;
    }
    if (tried.cost < best.cost)
      best = tried;
  }
  return best;
}

void Solver::setFree(size_t unknown) {
  Unknown &entry = unknowns[unknown];
  entry.solution = Index::variable(extents.size(), entry.extent);
  entry.isFree = true;
  if (entry.extent > 1)
    extents.push_back(entry.extent);
}

void Solver::apply(const Equation &equation, const Plan &plan) {
  for (size_t unknown : plan.free)
    setFree(unknown);
  // A digit with a negative coefficient is counted from its end.
  Index rest = equation.total;
  for (auto [unknown, coefficient] : equation.coefficients) {
    const Unknown &entry = unknowns[unknown];
    if (entry.solution)
      rest = rest + *entry.solution * -coefficient;
    else if (coefficient < 0)
      rest = rest + -coefficient * (entry.extent - 1);
  }
  for (size_t unknown : llvm::reverse(plan.digits)) {
    int64_t coefficient = equation.coefficients.at(unknown);
    Index digit = rest.floorDiv(std::abs(coefficient));
    rest = rest.mod(std::abs(coefficient));
    Unknown &entry = unknowns[unknown];
    entry.solution = coefficient > 0 ? digit : digit * -1 + (entry.extent - 1);
  }
}

Preimage Solver::solve() {
  SmallVector<Index> point = positions(extents);
  auto isOpen = [](const Unknown &unknown) { return !unknown.solution; };
  while (llvm::any_of(ArrayRef(unknowns).take_front(rank), isOpen)) {
    const Equation *next = nullptr;
    Plan best{.cost = INFINITY};
    for (const Equation &equation : equations) {
      Plan tried = plan(equation);
      // Among equals, the first takes the fewest dimensions as one.
      if (tried.cost < best.cost) {
        best = tried;
        next = &equation;
      }
    }
    if (next)
      apply(*next, best);
    else
      setFree(llvm::find_if(unknowns, isOpen) - unknowns.begin());
  }

  Preimage preimage{extents};
  for (const Unknown &unknown : ArrayRef(unknowns).take_front(rank))
    preimage.subscripts.push_back(unknown.solution.value_or(0));
  auto demand = [&](const Index &index, const Index &value) {
    preimage.conditions.push_back(
        {substituted(index, preimage.subscripts) + value * -1, true});
  };
  for (auto [index, coordinate] : llvm::zip(map, point))
    demand(index, coordinate);
  for (const Unknown &unknown : ArrayRef(unknowns).drop_front(rank))
    if (unknown.isFree)
      demand(unknown.meaning, unknown.solution.value_or(0));
  return preimage;
}

Preimage autodiff::findPreimage(ArrayRef<Index> map, ArrayRef<int64_t> domain,
                                ArrayRef<int64_t> range) {
  return Solver(map, domain, range).solve();
}
