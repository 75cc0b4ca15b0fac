#include "Size.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ScopedPrinter.h"

#include <algorithm>

namespace mlir::luminal::bounding {

/// Atoms share their operands, so their text may grow exponentially.
constexpr unsigned kMaxPrintedDepth = 6;

Size::Size(const Integer &factor, const Product &product) {
  if (factor != 0)
    terms.emplace(product, factor);
}

std::optional<Integer> Size::asConstant() const {
  if (terms.empty())
    return Integer(0);
  if (terms.size() == 1 && terms.begin()->first.empty())
    return terms.begin()->second;
  return std::nullopt;
}

Size operator+(Size a, const Size &b) {
  for (const auto &[product, factor] : b.terms) {
    a.terms[product] += factor;
    if (a.terms[product] == 0)
      a.terms.erase(product);
  }
  return a;
}

Size operator-(const Size &a, const Size &b) { return a + b * -1; }

Size operator*(const Size &a, const Size &b) {
  Size result;
  for (const auto &[left, leftFactor] : a.terms) {
    for (const auto &[right, rightFactor] : b.terms) {
      Size::Product product;
      std::ranges::merge(left, right, std::back_inserter(product));
      result = std::move(result) + Size(leftFactor * rightFactor, product);
    }
  }
  return result;
}

static const auto &leadingTerm(const Size &size) {
  return *llvm::max_element(size.terms, [](const auto &a, const auto &b) {
    return a.first.size() != b.first.size() ? a.first.size() < b.first.size()
                                            : a.first < b.first;
  });
}

/// Empty unless `b` divides `a` as a polynomial.
static std::optional<Size> exactQuotient(Size a, const Size &b) {
  const auto &[divisor, scale] = leadingTerm(b);
  Size result;
  while (a != 0) {
    const auto &[product, factor] = leadingTerm(a);
    if (factor % scale != 0 || !std::ranges::includes(product, divisor))
      return std::nullopt;
    Size::Product rest;
    std::ranges::set_difference(product, divisor, std::back_inserter(rest));
    Size part(factor / scale, rest);
    result = result + part;
    a = a - part * b;
  }
  return result;
}

/// The span of a function that is monotonic in each of its two arguments.
static Span
corners(const Span &a, const Span &b,
        function_ref<Integer(const Integer &, const Integer &)> function) {
  Integer values[] = {function(a.low, b.low), function(a.low, b.high),
                      function(a.high, b.low), function(a.high, b.high)};
  return {*llvm::min_element(values), *llvm::max_element(values)};
}

Size SizeTable::intern(const Atom &atom) {
  if (atom.span.low == atom.span.high)
    return Size(atom.span.low);
  auto known = llvm::find_if(atoms, [&](const Atom &other) {
    bool isSwapped =
        atom.kind == Kind::Min && other.a == atom.b && other.b == atom.a;
    return other.kind == atom.kind && other.dimension == atom.dimension &&
           (isSwapped || (other.a == atom.a && other.b == atom.b));
  });
  auto number = unsigned(known - atoms.begin());
  if (known == atoms.end())
    atoms.push_back(atom);
  return Size(Integer(1), {number});
}

Size SizeTable::dimension(unsigned number, StringRef name, const Span &span) {
  return intern({Kind::Dimension, span, 0, 0, number, name.str()});
}

Size SizeTable::min(const Size &a, const Size &b) {
  Span difference = span(a - b), left = span(a), right = span(b);
  if (difference.high <= 0)
    return a;
  if (difference.low >= 0)
    return b;
  Span least{std::min(left.low, right.low), std::min(left.high, right.high)};
  return intern({Kind::Min, least, a, b});
}

Size SizeTable::floorDiv(const Size &a, const Size &b) {
  if (std::optional<Size> exact = exactQuotient(a, b))
    return *exact;
  Span quotients = corners(
      span(a), span(b), [](auto &x, auto &y) { return llvm::floorDiv(x, y); });
  return intern({Kind::Quotient, quotients, a, b});
}

Size SizeTable::quotient(const Size &a, const Size &b) {
  if (std::optional<Size> exact = exactQuotient(a, b))
    return *exact;
  Size positive = floorDiv(max(a, 0), b);
  return positive - floorDiv(max(0 - a, 0), b);
}

Size SizeTable::atLeast(const Size &a, const Size &b) {
  Span difference = span(a - b);
  if (difference.low >= 0 || difference.high < 0)
    return difference.low >= 0 ? 1 : 0;
  return min(max(a - b + 1, 0), 1);
}

Span SizeTable::span(const Size &size) const {
  Span total;
  for (const auto &[product, factor] : size.terms) {
    Span term{factor, factor};
    for (unsigned atom : product)
      term = corners(term, atoms[atom].span, std::multiplies<Integer>());
    total.low += term.low;
    total.high += term.high;
  }
  return total;
}

std::optional<unsigned>
SizeTable::asDimension(const Size::Product &product) const {
  if (product.size() != 1 || atoms[product[0]].kind != Kind::Dimension)
    return std::nullopt;
  return atoms[product[0]].dimension;
}

std::string SizeTable::print(const Size &size, unsigned depth) const {
  if (depth > kMaxPrintedDepth)
    return "...";
  std::string text;
  auto append = [&](const Size::Product &product, const Integer &factor) {
    SmallVector<std::string> words;
    if (abs(factor) != 1 || product.empty())
      words.push_back(llvm::to_string(abs(factor)));
    for (unsigned number : product) {
      const Atom &atom = atoms[number];
      words.push_back(atom.kind == Kind::Dimension
                          ? atom.name
                          : (atom.kind == Kind::Min ? "min(" : "floordiv(") +
                                print(atom.a, depth + 1) + ", " +
                                print(atom.b, depth + 1) + ")");
    }
    if (text.empty())
      text = factor < 0 ? "-" : "";
    else
      text += factor < 0 ? " - " : " + ";
    text += llvm::join(words, " * ");
  };
  for (const auto &[product, factor] : size.terms)
    if (!product.empty())
      append(product, factor);
  if (auto constant = size.terms.find({}); constant != size.terms.end())
    append({}, constant->second);
  return text.empty() ? "0" : text;
}

std::vector<Integer> SizeTable::atomsAt(ArrayRef<int64_t> dimensions) const {
  std::vector<Integer> values;
  for (const Atom &atom : atoms) {
    Integer a = evaluate(atom.a, values), b = evaluate(atom.b, values);
    if (atom.kind == Kind::Dimension)
      values.emplace_back(dimensions[atom.dimension]);
    else
      values.push_back(atom.kind == Kind::Min ? std::min(a, b)
                                              : llvm::floorDiv(a, b));
  }
  return values;
}

Integer SizeTable::evaluate(const Size &size, ArrayRef<Integer> atoms) {
  Integer total;
  for (const auto &[product, factor] : size.terms) {
    Integer term = factor;
    for (unsigned atom : product)
      term *= atoms[atom];
    total += term;
  }
  return total;
}

} // namespace mlir::luminal::bounding
