#include "Luminal/LoopNest/Dots.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

bool luminal::isDot(const Statement &statement) {
  auto call = dyn_cast<CallOp>(statement.op);
  return statement.kind == Kind::Compute && call &&
         call.getCallee() == Function::Dot;
}

/// The bits that may be set in a word.
static uint32_t possibleBits(Value word, unsigned depth = 0) {
  constexpr unsigned kDeepest = 8;
  Operation *op = word.getDefiningOp();
  if (!elementType(word).isInteger(32) || depth > kDeepest)
    return UINT32_MAX;
  auto below = [&](unsigned operand) {
    return possibleBits(op->getOperand(operand), depth + 1);
  };
  if (auto constant = dyn_cast<ConstantOp>(op))
    return cast<IntegerAttr>(constant.getValue()).getValue().getZExtValue();
  if (isa<CastOp, ContiguousOp>(op))
    return below(0);
  auto call = dyn_cast<CallOp>(op);
  if (!call)
    return UINT32_MAX;
  switch (call.getCallee()) {
  case Function::And:
    return below(0) & below(1);
  case Function::Or:
  case Function::Xor:
    return below(0) | below(1);
  case Function::ShiftLeft:
    return op->getOperand(1).getDefiningOp<ConstantOp>() && below(1) < 32
               ? below(0) << below(1)
               : UINT32_MAX;
  default:
    return UINT32_MAX;
  }
}

static int64_t largestByte(Value word) {
  uint32_t bits = possibleBits(word);
  return std::max(
      {bits & 0xFF, bits >> 8 & 0xFF, bits >> 16 & 0xFF, bits >> 24});
}

/// The largest magnitude of two products, if a call is of mixed signs.
static std::optional<int64_t> largestPair(Operation *call) {
  bool isFirst = elementType(call->getOperand(0)).isUnsignedInteger();
  if (isFirst == elementType(call->getOperand(1)).isUnsignedInteger())
    return std::nullopt;
  return largestByte(call->getOperand(isFirst ? 0 : 1)) * 128 * 2;
}

/// How many terms one accumulator takes, or 0 if its lanes are joined later.
static double termsOf(const Statement &step) {
  double terms = 1;
  DigitSet kept = digitsOf(step.op->getResult(0));
  if (!isa<SumReduceOp>(step.op) || !step.home->is(Mapping::Lanes) ||
      !kept.contains(step.home->digit.digit))
    return 0;
  for (const Loop *loop = step.home; loop != step.buffer->home;
       loop = loop->parent)
    terms *=
        step.address.uses(loop->number) ? 1 : static_cast<double>(loop->steps);
  return terms;
}

Dots::Dots(const LoopNest &nest, const Target &target) {
  if (llvm::none_of(nest.statements, isDot))
    return;
  auto has = [&](StringRef feature) {
    return llvm::is_contained(llvm::split(target.features, ','), feature);
  };
  bool isWide = target.vectorBytes == 64;
  bool hasPairs =
      isWide ? has("+avx512bw") : target.vectorBytes == 32 && has("+avx2");
  bool hasWhole = has("+avx512vnni") ? isWide || has("+avx512vl")
                                     : !isWide && has("+avxvnni");
  for (const Statement &statement : nest.statements) {
    if (isDot(statement)) {
      std::optional<int64_t> pair = largestPair(statement.op);
      bool onLanes = statement.home->is(Mapping::Lanes);
      forms[&statement] = !hasPairs || !onLanes        ? DotForm::Bytes
                          : pair && hasWhole           ? DotForm::Whole
                          : pair && *pair <= INT16_MAX ? DotForm::Pairs
                                                       : DotForm::Widened;
    }
    if (statement.kind != Kind::Accumulate)
      continue;
    auto call = forms.find(statement.operands.front());
    if (call == forms.end() || call->second != DotForm::Pairs ||
        !call->first->op->hasOneUse())
      continue;
    if (double terms = termsOf(statement);
        terms > 0 &&
        terms * static_cast<double>(largestPair(call->first->op).value_or(0)) <=
            INT16_MAX) {
      call->second = DotForm::Halves;
      halved.insert(statement.buffer);
    }
  }
}
