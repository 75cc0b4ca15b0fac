#include "Luminal/Runtime/Plugin.h"

#include <array>

namespace luminal::runtime {

/// How many of `a`, `b` and `c` an op uses.
static size_t countUses(LuminalOp op) {
  switch (op) {
  case LuminalOpContiguous:
  case LuminalOpOperand:
  case LuminalOpConstant:
    return 0;
  case LuminalOpAdd:
  case LuminalOpMul:
  case LuminalOpMod:
  case LuminalOpLessThan:
  case LuminalOpLoad:
  case LuminalOpLoop:
    return 2;
  case LuminalOpSumReduce:
  case LuminalOpMaxReduce:
  case LuminalOpStore:
    return 3;
  default:
    return 1;
  }
}

Status PluginKernel::verify(size_t operands) const {
  std::vector<bool> exists(instructions.size());
  // The open loops, and the instructions whose values exist.
  std::vector<uint32_t> loops, live;
  for (uint32_t i = 0; i < instructions.size(); ++i) {
    auto [op, element, a, b, c, value] = instructions[i];
    auto refuse = [&](const char *fault) {
      return Error{"instruction " + std::to_string(i) + " " + fault};
    };
    std::array<uint32_t, 3> uses = {a, b, c};
    for (size_t k = 0; k < uses.size(); ++k)
      if (k < countUses(op) ? uses[k] >= i || !exists[uses[k]] : uses[k] != 0)
        return refuse("uses a value that does not exist there");
    if (op == LuminalOpOperand &&
        std::cmp_greater_equal(static_cast<uint64_t>(value.integer), operands))
      return refuse("names an operand that the launch lacks");
    if ((op == LuminalOpQuotient || op == LuminalOpContiguous) &&
        value.integer < 1)
      return refuse("needs a positive number");
    if (op == LuminalOpLoop)
      loops.push_back(i);
    if (op != LuminalOpEnd) {
      exists[i] = true;
      live.push_back(i);
      continue;
    }
    if (loops.empty() || loops.back() != a)
      return refuse("ends a loop that is not the innermost");
    loops.pop_back();
    for (; !live.empty() && live.back() >= a; live.pop_back())
      exists[live.back()] = false;
  }
  return loops.empty() ? Status() : Error{"a loop has no end"};
}

} // namespace luminal::runtime
