// How each pointwise op carries and adds to the error of its operands.

#include "Luminal/Search/Estimate.h"

using namespace mlir;
using namespace mlir::luminal;

/// An approximated function may be off by this many roundings of f32 or f64.
constexpr double kApproximation = 8;

Precision::Precision(Type element) {
  auto real = dyn_cast<FloatType>(element);
  if (!real)
    return;
  const llvm::fltSemantics &semantics = real.getFloatSemantics();
  int digits = static_cast<int>(APFloat::semanticsPrecision(semantics));
  // The factors are wide enough that no right program exceeds them by chance.
  // A narrow type needs less, since its every rounding is counted in full.
  double factor = real.getWidth() == 16 ? 3 : real.isF32() ? 8 : 32;
  rounding = std::ldexp(factor, -digits);
  tiny = 4 * (real.isF16() ? APFloat::getSmallest(semantics)
                           : APFloat::getSmallestNormalized(semantics))
                 .convertToDouble();
  largest = APFloat::getLargest(semantics).convertToDouble();
  largestFactor = real.isF16() ? largest : std::ldexp(largest, -28);
  spareBits = llvm::maxUIntN(53 - std::min(digits, 24));
}

Estimate Precision::round(double value, double error) const {
  double magnitude = std::abs(value);
  bool isHeld = !(std::bit_cast<uint64_t>(value) & spareBits) &&
                (magnitude > tiny * 1024 || value == 0);
  if (error > 0 || !isHeld)
    error += rounding * magnitude + tiny;
  return magnitude + error <= largest ? Estimate::ofReal(value, error)
                                      : Estimate::undecided();
}

static bool isFinite(Estimate x) { return std::isfinite(x.real()); }
/// True for an exact zero too, whose sign a rewrite may change.
static bool mayBeZero(Estimate x) { return std::abs(x.real()) <= x.error; }
static double low(Estimate x) { return x.real() - x.error; }
static double high(Estimate x) { return x.real() + x.error; }

Estimate mlir::luminal::maximum(Estimate a, Estimate b) {
  if (a.isUndecided() || b.isUndecided())
    return Estimate::undecided();
  if (std::isnan(a.real()) || low(a) >= high(b))
    return a;
  if (std::isnan(b.real()) || low(b) >= high(a))
    return b;
  return Estimate::ofReal(std::max(a.real(), b.real()),
                          std::max(a.error, b.error));
}

static Estimate negate(Estimate x) {
  return Estimate::ofReal(-x.real(), x.error);
}

EstimateFunction::Kind EstimateFunction::kindOf(Operation *op) {
  Type element = elementType(op->getResult(0));
  auto call = dyn_cast<CallOp>(op);
  auto calls = [&](std::initializer_list<Function> functions) {
    return call && llvm::is_contained(functions, call.getCallee());
  };
  if (isa<CastOp>(op))
    return Kind::Cast;
  if (calls({Function::Select}))
    return Kind::Select;
  if (calls({Function::Bitcast}))
    return Kind::Bitcast;
  if (isa<LessThanOp>(op) || calls({Function::Equal, Function::LessEqual}))
    return Kind::Compare;
  if (element.isInteger(1)) {
    if (isa<MulOp>(op) || calls({Function::And, Function::Min}))
      return Kind::And;
    if (isa<AddOp>(op) || calls({Function::Or, Function::Max}))
      return Kind::Or;
  }
  if (isa<MulOp>(op) &&
      elementType(op->getOperand(0)) != elementType(op->getOperand(1)))
    return Kind::Mask;
  if (!isa<FloatType>(element))
    return Kind::Integer;
  if (!call)
    return TypeSwitch<Operation *, Kind>(op)
        .Case([](AddOp) { return Kind::Add; })
        .Case([](MulOp) { return Kind::Mul; })
        .Case([](ModOp) { return Kind::Mod; })
        .Case([](RecipOp) { return Kind::Divide; })
        .Case([](SqrtOp) { return Kind::Root; })
        .Case([](Exp2Op) { return Kind::Exponential; })
        .Case([](SinOp) { return Kind::Wave; })
        .Default(Kind::Smooth);
  switch (call.getCallee()) {
  case Function::Sub:
    return Kind::Sub;
  case Function::Max:
    return Kind::Max;
  case Function::Min:
    return Kind::Min;
  case Function::Neg:
  case Function::Abs:
    return Kind::Sign;
  case Function::CopySign:
    return Kind::CopySign;
  case Function::Floor:
  case Function::Ceil:
  case Function::Trunc:
  case Function::Round:
  case Function::RoundEven:
    return Kind::Step;
  case Function::Div:
  case Function::Rsqrt:
    return Kind::Divide;
  case Function::Exp:
  case Function::Expm1:
    return Kind::Exponential;
  case Function::Cos:
    return Kind::Wave;
  case Function::Tan:
    return Kind::Tan;
  case Function::Pow:
    return Kind::Pow;
  case Function::Atan2:
    return Kind::Atan2;
  default:
    return Kind::Smooth;
  }
}

EstimateFunction::EstimateFunction(Operation *op, Errors errors)
    : kind(kindOf(op)), errors(errors), isUnary(op->getNumOperands() == 1),
      function(op), first(elementType(op->getOperands().front())),
      last(elementType(op->getOperands().back())),
      result(elementType(op->getResult(0))),
      precision(elementType(op->getResult(0))) {}

bool EstimateFunction::hasJumps() const {
  if (result.isFloat() && result.width() == 16)
    return true;
  if (last.isFloat() && !result.isFloat())
    return true;
  return llvm::is_contained(
      {Kind::Step, Kind::Mod, Kind::CopySign, Kind::Atan2}, kind);
}

Scalar EstimateFunction::evaluate(Scalar a, Scalar b) const {
  return isUnary ? function({a}) : function({a, b});
}

Estimate EstimateFunction::multiply(Estimate a, Estimate b) const {
  double x = std::abs(a.real()), y = std::abs(b.real());
  double product = a.real() * b.real();
  if (x < precision.largestFactor && y < precision.largestFactor)
    return precision.round(product, (x + a.error) * b.error + y * a.error);
  // A zero that comes from a mask may drop the other factor, NaN or not.
  if ((isFinite(a) && isFinite(b)) || mayBeZero(a) || mayBeZero(b) ||
      a.isUndecided() || b.isUndecided())
    return Estimate::undecided();
  return Estimate::ofReal(product);
}

Estimate EstimateFunction::add(Estimate a, Estimate b) const {
  double sum = a.real() + b.real(), error = a.error + b.error;
  if (!isFinite(a) || !isFinite(b))
    return error < INFINITY ? Estimate::ofReal(sum) : Estimate::undecided();
  // A mask may add the lowest finite value, which absorbs the other operand.
  double smaller = std::min(std::abs(a.real()), std::abs(b.real())) + error;
  if (std::abs(sum) == precision.largest &&
      std::abs(sum) + smaller == std::abs(sum))
    return Estimate::ofReal(sum, smaller);
  return precision.round(sum, error);
}

Estimate EstimateFunction::select(Estimate condition, Estimate a,
                                  Estimate b) const {
  if (!condition.isUndecided())
    return condition.value.integer() ? a : b;
  if (a.value == b.value)
    return {a.value, std::max(a.error, b.error)};
  if (!result.isFloat() || !isFinite(a) || !isFinite(b))
    return Estimate::undecided();
  return Estimate::ofReal(a.real(), std::abs(a.real() - b.real()) +
                                        std::max(a.error, b.error));
}

Estimate EstimateFunction::compare(Estimate a, Estimate b) const {
  // On random inputs, two estimates that agree in every bit are one value of
  // the program, such as a maximum and its winner, so it must equal itself.
  bool isSame = errors == Errors::Independent && a.value == b.value &&
                a.error == b.error && a.error < 1e-3 * std::abs(a.real());
  double error = a.error + b.error;
  if (error > 0 && std::abs(a.real() - b.real()) <= error && !isSame)
    return Estimate::undecided();
  return {evaluate(a.value, b.value)};
}

Estimate EstimateFunction::cast(Estimate a) const {
  if (a.isUndecided())
    return last.isBool() && result.isFloat() ? Estimate::ofReal(0.5, 0.5) : a;
  if (result.isFloat()) {
    // A rewrite may move a cast, so its rounding is error and not meaning.
    double value = last.toDouble(a.value);
    bool widens = last.isFloat() && result.width() > last.width();
    return widens || !std::isfinite(value) ? a
                                           : precision.round(value, a.error);
  }
  Scalar value = function({a.value});
  if (a.error > 0 && ((result.isBool() && mayBeZero(a)) ||
                      function({Scalar::ofReal(low(a))}) != value ||
                      function({Scalar::ofReal(high(a))}) != value))
    return Estimate::undecided();
  return {value};
}

/// The unrounded result of a function that is monotonic within the errors.
Estimate EstimateFunction::fromCorners(Estimate a, Estimate b) const {
  double centre = evaluate(a.value, b.value).real(), error = 0;
  auto visit = [&](double x, double y) {
    double corner = evaluate(Scalar::ofReal(x), Scalar::ofReal(y)).real();
    if (corner == centre || (std::isnan(corner) && std::isnan(centre)))
      return;
    double distance = std::abs(corner - centre);
    error = std::isnan(distance) ? INFINITY : std::max(error, distance);
  };
  if (a.error > 0 || b.error > 0) {
    visit(low(a), low(b));
    visit(high(a), high(b));
  }
  if (!isUnary && a.error > 0 && b.error > 0) {
    visit(low(a), high(b));
    visit(high(a), low(b));
  }
  if (std::isinf(centre) && isFinite(a) && isFinite(b))
    return Estimate::undecided();
  return Estimate::ofReal(centre, error);
}

/// Rounds a result that is never taken for exact, with `extra` absolute error.
Estimate EstimateFunction::finish(Estimate unrounded, double extra) const {
  if (unrounded.isUndecided() || !isFinite(unrounded))
    return unrounded;
  return precision.round(unrounded.real(),
                         unrounded.error + extra + precision.tiny);
}

/// A function that a back end approximates, after it has reduced the argument.
Estimate EstimateFunction::approximate(Estimate a, Estimate b) const {
  double slack = std::min(precision.rounding, 0x1p-21) * kApproximation;
  if (isUnary && isFinite(a)) {
    a.error += std::abs(a.real()) * precision.rounding / 2;
    b = a;
  }
  if (kind == Kind::Exponential &&
      evaluate(Scalar::ofReal(low(a)), {}).real() / 2 > precision.largest)
    return Estimate::ofReal(INFINITY);
  if (kind == Kind::Wave)
    return finish(Estimate::ofReal(evaluate(a.value, b.value).real(), a.error),
                  slack);

  Estimate y = fromCorners(a, b);
  double extra = slack * std::abs(y.real());
  if (kind == Kind::Tan) {
    if (a.error > 1 || std::tan(low(a)) > std::tan(high(a)))
      return Estimate::undecided();
    extra = slack * (1 + y.real() * y.real());
  } else if (kind == Kind::Pow && y.real() != 0) {
    extra *= 1 + std::abs(std::log(std::abs(y.real())));
  } else if (kind == Kind::Smooth) {
    extra += slack / kApproximation;
  }
  return finish(y, extra);
}

Estimate EstimateFunction::applyToFloats(Estimate a, Estimate b) const {
  switch (kind) {
  case Kind::CopySign:
    if (mayBeZero(b) || std::isnan(b.real()))
      return isFinite(a) ? Estimate::ofReal(0, std::abs(a.real()) + a.error)
                         : Estimate::undecided();
    [[fallthrough]];
  case Kind::Sign:
    return {evaluate(a.value, b.value), a.error};
  case Kind::Step:
    return fromCorners(a, b);
  case Kind::Mod: {
    double quotient = std::abs(a.real() / b.real());
    double spread =
        (a.error + quotient * b.error) / (std::abs(b.real()) - b.error);
    if (mayBeZero(b) || (spread > 0 && std::floor(quotient - spread) !=
                                           std::floor(quotient + spread)))
      return Estimate::undecided();
    return finish(fromCorners(a, b), 0);
  }
  case Kind::Divide:
    // A rule may multiply by the reciprocal instead.
    if (mayBeZero(b) ||
        (isFinite(b) && std::abs(b.real()) > precision.largestFactor) ||
        std::abs(b.real()) * precision.largestFactor < 1)
      return Estimate::undecided();
    return finish(fromCorners(a, b),
                  std::abs(evaluate(a.value, b.value).real()) *
                      precision.rounding);
  case Kind::Root:
    return finish(fromCorners(a, b), 0);
  case Kind::Pow:
    // A negative base has powers at whole exponents alone.
    if (mayBeZero(a) || (low(a) < 0 && b.error > 0))
      return Estimate::undecided();
    return approximate(a, b);
  case Kind::Atan2:
    if (mayBeZero(a) && low(b) <= 0)
      return Estimate::undecided();
    return approximate(a, b);
  default:
    return approximate(a, b);
  }
}

Estimate EstimateFunction::applyOnce(Estimate a, Estimate b) const {
  auto is = [](Estimate x, bool truth) {
    return !x.isUndecided() && (x.value.integer() != 0) == truth;
  };
  if (kind == Kind::Mask)
    return first.isBool() ? select(a, b, {}) : select(b, a, {});
  if (kind == Kind::Cast)
    return cast(a);
  if (kind == Kind::And || kind == Kind::Or) {
    bool strong = kind == Kind::Or;
    if (is(a, strong) || is(b, strong))
      return {Scalar::ofInteger(strong)};
  }
  if (a.isUndecided() || b.isUndecided())
    return Estimate::undecided();

  switch (kind) {
  case Kind::Add:
    return add(a, b);
  case Kind::Sub:
    return add(a, negate(b));
  case Kind::Max:
    return maximum(a, b);
  case Kind::Min:
    return negate(maximum(negate(a), negate(b)));
  case Kind::Compare:
    return compare(a, b);
  case Kind::Bitcast:
    // The sign of a zero and the payload of a NaN are not fixed.
    if (last.isFloat() && (a.error > 0 || !(std::abs(a.real()) > 0)))
      return Estimate::undecided();
    [[fallthrough]];
  case Kind::And:
  case Kind::Or:
  case Kind::Integer:
    return {evaluate(a.value, b.value)};
  default:
    return applyToFloats(a, b);
  }
}

void EstimateFunction::apply(ArrayRef<const Estimate *> operands,
                             MutableArrayRef<Estimate> results) const {
  const Estimate *a = operands.front(), *b = operands.back();
  Estimate *out = results.data();
  size_t count = results.size();
  if (kind == Kind::Mul) {
    for (size_t i = 0; i < count; ++i)
      out[i] = multiply(a[i], b[i]);
  } else if (kind == Kind::Cast && last.isFloat() && result.isFloat() &&
             result.width() > last.width()) {
    std::copy_n(a, count, out);
  } else if (kind == Kind::Select) {
    for (size_t i = 0; i < count; ++i)
      out[i] = select(a[i], operands[1][i], b[i]);
  } else {
    for (size_t i = 0; i < count; ++i)
      out[i] = applyOnce(a[i], b[i]);
  }
}
