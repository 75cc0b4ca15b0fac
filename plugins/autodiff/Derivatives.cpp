#include "Derivatives.h"

#include <numbers>

using namespace mlir;
using namespace mlir::luminal;
using namespace mlir::luminal::autodiff;
using std::numbers::ln2;

static bool calls(Operation *op, Function function) {
  auto call = dyn_cast_if_present<CallOp>(op);
  return call && call.getCallee() == function;
}

/// Whether `x` gives its sign to something, as in copy_sign(f(abs(x)), x).
static bool givesSign(Value x) {
  return llvm::any_of(x.getUses(), [](OpOperand &use) {
    return use.getOperandNumber() == 1 &&
           calls(use.getOwner(), Function::CopySign);
  });
}

namespace {

/// One op y = f(a, b), with g as the gradient of y.
class Rule {
public:
  Rule(Operation *op, const Adjoint &adjoint, AdjointSink &sink)
      : op(op), sink(sink), mask(adjoint.mask), g(adjoint.value),
        y(g.with(op->getResult(0))), a(g.with(op->getOperands().front())),
        b(g.with(op->getOperands().back())) {}

  void applyPrimitive();
  void applyCall(Function function);

private:
  using Formula = function_ref<Tensor()>;

  void pass(const Tensor &to, Formula gradient, Formula where = nullptr);
  void passOver(const Tensor &to, double offset, Formula numerator);
  void applyProduct();
  void applyExtremum(bool isMax);
  void applyPower();
  static Tensor signOf(const Tensor &x) {
    return x.filled(1).call(Function::CopySign, x);
  }

  Operation *op;
  AdjointSink &sink;
  Tensor mask, g, y, a, b;
};

} // namespace

void Rule::pass(const Tensor &to, Formula gradient, Formula where) {
  if (!sink.varies(to.get()))
    return;
  Tensor kept = mask;
  if (where)
    kept = mask ? mask & where() : where();
  sink.add(to.get(), {gradient(), kept});
}

/// Passes `numerator / (to + offset)`. If that divisor is c + exp(u), which
/// overflows long before a sigmoid or a softplus is flat, u gets it directly.
void Rule::passOver(const Tensor &to, double offset, Formula numerator) {
  Value power = to.get();
  double constant = offset;
  if (auto sum = power.getDefiningOp<AddOp>()) {
    for (unsigned i : {0, 1}) {
      if (std::optional<double> number = splatOf(sum->getOperand(i))) {
        constant = offset + *number;
        power = sum->getOperand(1 - i);
      }
    }
  }
  Operation *exponential = power.getDefiningOp();
  bool isBinary = isa_and_present<Exp2Op>(exponential);
  if (constant <= 0 || !std::isfinite(constant) ||
      !(isBinary || calls(exponential, Function::Exp)))
    return pass(to, [&] { return numerator() / (offset ? to + offset : to); });

  Tensor u = to.with(exponential->getOperand(0));
  pass(u, [&] {
    Tensor natural = isBinary ? u * -ln2 : -u;
    if (constant != 1)
      natural = natural + std::log(constant);
    Tensor share = numerator() / (natural.call(Function::Exp) + 1);
    return isBinary ? share * ln2 : share;
  });
}

void Rule::applyProduct() {
  for (const auto &[x, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (holdsFloats(other.get()))
      pass(x, [&] { return g * other; });
    else
      pass(x, [&] { return g; }, [&] { return other; });
  }
}

/// Equal operands get half each.
void Rule::applyExtremum(bool isMax) {
  for (const auto &[x, other] : {std::pair(a, b), std::pair(b, a)})
    pass(
        x, [&] { return a.equals(b).choose(g * 0.5, g); },
        [&] { return ~(isMax ? x < other : other < x); });
}

void Rule::applyPower() {
  pass(
      a, [&] { return g * b * a.call(Function::Pow, b + -1); },
      [&] { return ~b.equals(0); });
  pass(
      b, [&] { return g * y * a.call(Function::Log); },
      [&] { return ~a.equals(0) | (b < b.filled(0)); });
}

void Rule::applyPrimitive() {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](Exp2Op) { pass(a, [&] { return g * y * ln2; }); })
      .Case([&](Log2Op) { passOver(a, 0, [&] { return g * (1 / ln2); }); })
      .Case([&](SinOp) { pass(a, [&] { return g * a.call(Function::Cos); }); })
      .Case([&](RecipOp) { passOver(a, 0, [&] { return -(g * y); }); })
      .Case([&](SqrtOp) { pass(a, [&] { return g * 0.5 / y; }); })
      .Case([&](AddOp) {
        pass(a, [&] { return g; });
        pass(b, [&] { return g; });
      })
      .Case([&](MulOp) { applyProduct(); })
      .Case([&](ModOp) {
        pass(a, [&] { return g; });
        pass(b, [&] { return g * ((y - a) / b).call(Function::Round); });
      })
      .Case([&](CastOp) {
        pass(a, [&] { return g.cast(elementType(a.get())); });
      });
}

void Rule::applyCall(Function function) {
  using enum Function;
  switch (function) {
  case Select:
    pass(g.with(op->getOperand(1)), [&] { return g; }, [&] { return a; });
    return pass(b, [&] { return g; }, [&] { return ~a; });
  case Max:
  case Min:
    return applyExtremum(function == Max);
  case Neg:
    return pass(a, [&] { return -g; });
  case Sub:
    pass(a, [&] { return g; });
    return pass(b, [&] { return -g; });
  // Both are flat at 0, except within an odd function, which is smooth there.
  case Abs:
    if (givesSign(a.get()))
      return pass(a, [&] { return g * signOf(a); });
    return pass(a, [&] { return g * signOf(a); }, [&] { return ~a.equals(0); });
  case CopySign:
    if (sink.varies(b.get()))
      return pass(a, [&] { return g * signOf(a) * signOf(b); });
    return pass(
        a, [&] { return g * signOf(a) * signOf(b); },
        [&] { return ~a.equals(0); });
  case Div:
    pass(a, [&] { return g / b; });
    return passOver(b, 0, [&] { return -(g * y); });
  case Exp:
    return pass(a, [&] { return g * y; });
  case Expm1:
    return pass(a, [&] { return g * a.call(Exp); });
  case Log:
  case Log1p:
    return passOver(a, function == Log ? 0 : 1, [&] { return g; });
  case Pow:
    return applyPower();
  case Rsqrt:
    return pass(a, [&] { return g * -0.5 * (y * y * y); });
  case Cos:
    return pass(a, [&] { return -(g * a.make<SinOp>(a.get())); });
  case Tan:
    return pass(a, [&] { return g * (y * y + 1); });
  case Tanh:
    return pass(a, [&] { return g * (y.filled(1) - y * y); });
  case Erf:
  case Erfc:
    return pass(a, [&] {
      double slope = 2 * std::numbers::inv_sqrtpi;
      return g * ((-(a * a)).call(Exp) * (function == Erf ? slope : -slope));
    });
  case Atan2:
    pass(a, [&] { return g * b / (a * a + b * b); });
    return pass(b, [&] { return -(g * a) / (a * a + b * b); });
  // These are flat wherever they are smooth, or give no floats.
  case Floor:
  case Ceil:
  case Trunc:
  case Round:
  case RoundEven:
  case Bitcast:
  case Quotient:
  case Equal:
  case LessEqual:
  case Not:
  case And:
  case Or:
  case Xor:
  case ShiftLeft:
  case ShiftRight:
  case Dot:
    return;
  }
}

void autodiff::differentiatePointwise(Operation *op, const Adjoint &adjoint,
                                      AdjointSink &sink) {
  Rule rule(op, adjoint, sink);
  if (auto call = dyn_cast<CallOp>(op))
    rule.applyCall(call.getCallee());
  else
    rule.applyPrimitive();
}
