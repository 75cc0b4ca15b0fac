#include "GpuThread.h"

using namespace mlir;
using namespace mlir::luminal;
using Kind = Statement::Kind;

double luminal::wordsOf(Type element) {
  return std::max(1.0, static_cast<double>(elementBytes(element)) / 4);
}

double luminal::runsOf(const Loop &loop) {
  return static_cast<double>(loop.slots) / static_cast<double>(loop.run);
}

double luminal::slotsOf(const Loop &loop) {
  int64_t turn = loop.size / loop.slots * loop.run;
  return static_cast<double>(std::min(
      loop.slots, llvm::divideCeilSigned(loop.steps, turn) * loop.run));
}

double luminal::instancesOf(const Statement &statement) {
  const Loop *loop = statement.home;
  if (loop->is(Mapping::Dealt))
    return loop->below > 1 ? runsOf(*loop) : static_cast<double>(loop->slots);
  double instances = 1;
  for (; loop->isFlat(); loop = loop->parent)
    instances *= statement.variesAlong(*loop) ? slotsOf(*loop) : 1;
  return instances;
}

const Loop &luminal::serialLoopOf(const Loop &loop) {
  const Loop *at = &loop;
  while (at->parent && !at->is(Mapping::Serial))
    at = at->parent;
  return *at;
}

bool luminal::isInMatrixUnit(const Statement &statement) {
  for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent)
    if (loop->is(Mapping::Matrix))
      return true;
  return false;
}

std::optional<FragmentProduct>
luminal::fragmentProductOf(const Statement &statement, const Threads &threads) {
  if (statement.kind != Kind::Accumulate || !statement.buffer->holdsMatrix ||
      statement.operands.size() != 2)
    return std::nullopt;
  FragmentProduct product{.left = statement.operands[0],
                          .right = statement.operands[1]};
  for (const Loop *loop = statement.home; loop->isFlat(); loop = loop->parent) {
    auto slots = static_cast<double>(loop->slots);
    if (!loop->digit.isOnThreads()) {
      product.depth *= slots;
      continue;
    }
    unsigned dimension = loop->digit.dimension();
    (dimension ? product.rows : product.columns) *=
        slots * static_cast<double>(threads.dimensions[dimension].lanes);
    if (dimension == 0 && product.left->variesAlong(*loop))
      std::swap(product.left, product.right);
  }
  return product;
}

Repeats luminal::findRepeats(const LoopNest &nest) {
  Repeats repeats;
  DenseMap<std::pair<Operation *, const Loop *>, const Statement *> firsts;
  auto firstOf = [&](const Statement *statement) {
    return repeats.lookup_or(statement, statement);
  };
  for (const Statement &statement : nest.statements) {
    bool readsRegister = statement.kind == Kind::Read &&
                         !statement.buffer->isShared() &&
                         !statement.buffer->isIndexed;
    if ((statement.buffer && !readsRegister) || statement.kind == Kind::Store ||
        statement.home->is(Mapping::Dealt))
      continue;
    auto [known, isNew] = firsts.try_emplace(
        {statement.op, &serialLoopOf(*statement.home)}, &statement);
    const Statement &first = *known->second;
    if (!isNew && first.home->digit == statement.home->digit &&
        llvm::equal(llvm::map_range(first.operands, firstOf),
                    llvm::map_range(statement.operands, firstOf)))
      repeats[&statement] = &first;
  }
  return repeats;
}

static Instructions instructionsOfCall(Function callee) {
  switch (callee) {
  case Function::Neg:
  case Function::Abs:
  case Function::Bitcast:
    return {0};
  case Function::Exp:
  case Function::Rsqrt:
    return {2, 1};
  case Function::Dot:
    return {12};
  case Function::Div:
    return {8, 1};
  case Function::Quotient:
    return {20, 2};
  case Function::Tanh:
  case Function::Erf:
  case Function::Expm1:
    return {16, 2};
  case Function::Log:
  case Function::Log1p:
  case Function::Cos:
    return {24, 1};
  case Function::Pow:
  case Function::Tan:
  case Function::Erfc:
  case Function::Atan2:
    return {60, 3};
  default:
    return {1};
  }
}

Instructions luminal::gpuInstructionsOf(Operation *op) {
  /// How much slower a GPU is with `f64`, at the least.
  constexpr double kWide = 4;
  Type element = elementType(op->getResult(0));
  Instructions price =
      TypeSwitch<Operation *, Instructions>(op)
          .Case([](ConstantOp) { return Instructions{0}; })
          .Case([](Exp2Op) { return Instructions{1, 1}; })
          .Case<RecipOp, SqrtOp>(
              [](auto) { return instructionsOfCall(Function::Div); })
          .Case([](ModOp) { return instructionsOfCall(Function::Quotient); })
          .Case<Log2Op, SinOp>(
              [](auto) { return instructionsOfCall(Function::Log); })
          .Case(
              [](CallOp call) { return instructionsOfCall(call.getCallee()); })
          .Default([](Operation *) { return Instructions{1}; });
  if (element.isF64())
    return {kWide * (price.all + 16 * price.special)};
  // Two results are rounded at once.
  if (isa<CastOp>(op) && (element.isBF16() || element.isF16()))
    return {0.5};
  return price;
}
