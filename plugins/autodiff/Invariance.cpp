#include "Invariance.h"

#include "Tensor.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;

namespace {

/// What a step d of the moved value does to another: it adds `rate * d`, or if
/// it `scales`, multiplies by `exp(rate * d)`.
struct Response {
  double rate = 0;
  bool scales = false;
  /// For each position, the one element of the moved value that matters.
  SmallVector<Index> source;

  bool moves() const { return std::abs(rate) > 1e-12; }
  bool shifts() const { return !moves() || !scales; }
  bool grows() const { return !moves() || scales; }
  Response times(double factor) const {
    return {rate * factor, scales, source};
  }
  Response as(bool scaling) const { return {rate, scaling, source}; }
};

/// Empty if the response is of neither kind.
using Known = std::optional<Response>;

} // namespace

static Known when(bool holds, const Response &response) {
  return holds ? Known(response) : std::nullopt;
}

static Known addRates(const Response &a, const Response &b) {
  if (!a.moves() || !b.moves())
    return a.moves() ? a : b;
  return when(a.source == b.source, {a.rate + b.rate, a.scales, a.source});
}

/// The response that two operands share. Zero scales, and infinity shifts.
static Known agree(Value x, const Response &a, Value y, const Response &b) {
  if (!a.moves())
    return b.moves() ? agree(y, b, x, a) : a;
  if (std::optional<double> number = splatOf(y))
    return when(a.scales ? *number == 0 : std::isinf(*number), a);
  return when(a.rate == b.rate && a.scales == b.scales && a.source == b.source,
              a);
}

static Known ofSum(Operation *op, const Response &a, const Response &b,
                   double sign) {
  if (a.shifts() && b.shifts())
    return addRates(a, b.times(sign));
  return agree(op->getOperand(0), a, op->getOperand(1), b);
}

static Known ofProduct(Operation *op, const Response &a, const Response &b,
                       double power) {
  if (a.grows() && b.grows())
    return addRates(a, b.times(power));
  if (std::optional<double> number = splatOf(op->getOperand(1)))
    return when(std::isnormal(*number), a.times(std::pow(*number, power)));
  std::optional<double> number = splatOf(op->getOperand(0));
  return when(number && std::isnormal(*number) && power == 1,
              b.times(number.value_or(0)));
}

static Known ofCall(CallOp call, const Response &a, const Response &b) {
  using enum Function;
  switch (call.getCallee()) {
  case Select:
  case Max:
  case Min:
    return agree(call.getInputs().drop_back().back(), a,
                 call.getInputs().back(), b);
  case Neg:
    return b.times(b.scales ? 1 : -1);
  case Sub:
    return ofSum(call, a, b, -1);
  case Div:
    return ofProduct(call, a, b, -1);
  case Exp:
    return when(b.shifts(), b.as(true));
  case Log:
    return when(b.grows(), b.as(false));
  default:
    return std::nullopt;
  }
}

static Known ofReduction(ReduceOp reduce, Response input) {
  ArrayRef<int64_t> dims = reduce.getDims().asArrayRef();
  auto shape = cast<ShapedType>(reduce->getResult(0).getType()).getShape();
  SmallVector<Index> renamed = positions(shape);
  for (int64_t dim : dims)
    renamed.insert(renamed.begin() + dim, Index(0));
  for (Index &index : input.source) {
    if (llvm::any_of(dims, [&](int64_t dim) { return index.uses(dim); }))
      return std::nullopt;
    index = substituted(index, renamed);
  }
  return when(!reduce.isSum() || input.scales, input);
}

static Known ofView(ViewOp view, Response input) {
  SmallVector<Index> subscripts = subscriptsOf(view);
  for (Index &index : input.source)
    index = substituted(index, subscripts);
  return when(view.isTotal(), input);
}

/// `a` and `b` are those of the last two operands.
static Known respond(Operation *op, const Response &a, const Response &b) {
  using std::numbers::ln2;
  if (ReduceOp reduce{op})
    return ofReduction(reduce, b);
  return llvm::TypeSwitch<Operation *, Known>(op)
      .Case([&](ViewOp view) { return ofView(view, b); })
      .Case([&](CallOp call) { return ofCall(call, a, b); })
      .Case<CastOp, ContiguousOp>([&](auto) { return b; })
      .Case([&](AddOp) { return ofSum(op, a, b, 1); })
      .Case([&](MulOp) { return ofProduct(op, a, b, 1); })
      .Case([&](RecipOp) { return when(b.grows(), b.times(-1)); })
      .Case([&](Exp2Op) { return when(b.shifts(), b.times(ln2).as(true)); })
      .Case([&](Log2Op) { return when(b.grows(), b.times(1 / ln2).as(false)); })
      .Default(std::nullopt);
}

bool autodiff::cancelsOut(Value value, const DenseSet<Value> &useful,
                          ArrayRef<Value> results) {
  auto isEarlier = [](Operation *a, Operation *b) {
    return a->isBeforeInBlock(b);
  };
  std::set<Operation *, decltype(isEarlier)> pending;
  DenseMap<Value, Response> responses;
  auto record = [&](Value moved, const Response &response) {
    responses[moved] = response;
    for (Operation *user : moved.getUsers())
      if (user->getNumResults() && useful.contains(user->getResult(0)))
        pending.insert(user);
    return !llvm::is_contained(results, moved);
  };
  auto shape = cast<ShapedType>(value.getType()).getShape();
  if (!record(value, {1, false, positions(shape)}))
    return false;
  while (!pending.empty()) {
    Operation *op = pending.extract(pending.begin()).value();
    ValueRange last = op->getOperands().take_back(2);
    Known response = respond(op, responses.lookup(last.front()),
                             responses.lookup(last.back()));
    if (!response ||
        (response->moves() && !record(op->getResult(0), *response)))
      return false;
  }
  return true;
}
