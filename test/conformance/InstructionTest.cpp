// What the device of a plugin must make of each instruction, at the edges that
// the scalar library relies on.

#include "Conformance.h"
#include "Luminal/Runtime/Plugin.h"
#include "Runtime/Plans.h"

#include <bit>
#include <cmath>

namespace luminal::runtime::testing {
namespace {

using enum ElementType;
using Space = Operand::Space;
using Numbers = std::vector<double>;

constexpr double kInf = INFINITY, kNan = NAN;

Tensor listOf(ElementType element, const Numbers &values) {
  return tensorOf({element, {std::ssize(values)}}, values);
}

Tensor integers(ElementType element, const std::vector<int64_t> &values) {
  Tensor tensor = must(Tensor::allocate({element, {std::ssize(values)}}));
  for (size_t i = 0; i < values.size(); ++i)
    tensor.setInteger(static_cast<int64_t>(i), values[i]);
  return tensor;
}

/// Floats may be off by `tolerance`, relative to what is expected.
void expectSame(const Tensor &got, const Tensor &wanted, double tolerance) {
  for (int64_t i = 0; i < wanted.numElements(); ++i) {
    SCOPED_TRACE("element " + std::to_string(i) + " of " +
                 wanted.type().toString());
    double x = got.getFloat(i), y = wanted.getFloat(i);
    if (!isFloat(wanted.element()))
      EXPECT_EQ(got.getInteger(i), wanted.getInteger(i));
    else if (std::isnan(y))
      EXPECT_THAT(x, ::testing::IsNan());
    else if (y != 0 && std::isfinite(y))
      EXPECT_NEAR(x, y, tolerance * std::abs(y));
    else
      EXPECT_TRUE(x == y && std::signbit(x) == std::signbit(y))
          << x << " should be " << y;
  }
}

class Instructions : public ::testing::TestWithParam<std::string> {
protected:
  uint32_t emit(LuminalOp op, ElementType element,
                std::array<uint32_t, 3> uses = {}, int64_t number = 0) {
    list.push_back({op,
                    static_cast<LuminalElement>(element),
                    uses[0],
                    uses[1],
                    uses[2],
                    {number}});
    return list.size() - 1;
  }
  uint32_t index(int64_t value) {
    return emit(LuminalOpConstant, I64, {}, value);
  }
  uint32_t load(int64_t operand, ElementType element, uint32_t at) {
    return emit(LuminalOpLoad, element,
                {emit(LuminalOpOperand, element, {}, operand), at});
  }

  /// `body` takes the position of an element of the result, and gives its
  /// value.
  template <typename Body>
  void expectEach(const std::vector<Tensor> &inputs, const Tensor &wanted,
                  Body body, double tolerance = 0) {
    list.clear();
    ElementType element = wanted.element();
    uint32_t result = emit(LuminalOpOperand, element, {}, std::ssize(inputs));
    uint32_t step = emit(LuminalOpLoop, I64,
                         {index(0), index(wanted.numElements())}, LuminalCores);
    emit(LuminalOpStore, element, {result, step, body(step)});
    emit(LuminalOpEnd, I64, {step});

    Plan plan{.results = {wanted.type()},
              .kernels = {{"test",
                           std::make_shared<PluginKernel>(PluginKernel{list})}},
              .launches = {{}}};
    for (const Tensor &input : inputs) {
      plan.launches[0].operands.push_back(
          {Space::Input, plan.inputs.size(), input.bytes()});
      plan.inputs.push_back(input.type());
    }
    plan.launches[0].operands.push_back({Space::Result, 0, wanted.bytes()});
    expectSame(Loaded(*subject.device, plan)(inputs), wanted, tolerance);
  }

  void expect(LuminalOp op, const std::vector<Tensor> &inputs,
              const Tensor &wanted, double tolerance = 0, int64_t number = 0) {
    auto body = [&](uint32_t step) {
      std::array<uint32_t, 3> uses = {};
      for (int64_t i = 0; i < std::ssize(inputs); ++i)
        uses[i] = load(i, inputs[i].element(), step);
      return emit(op, wanted.element(), uses, number);
    };
    expectEach(inputs, wanted, body, tolerance);
  }

  void expect(LuminalOp op, ElementType element,
              const std::vector<Numbers> &inputs, const Numbers &wanted,
              double tolerance = 0) {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs.size());
    for (const Numbers &values : inputs)
      tensors.push_back(listOf(element, values));
    expect(op, tensors, listOf(op == LuminalOpLessThan ? I1 : element, wanted),
           tolerance);
  }

  void expectCast(const Tensor &from, const Tensor &to) {
    expect(LuminalOpCast, {from}, to);
  }

  /// Element i of the result reduces `start` and the first i of `values`.
  void expectPrefixes(LuminalOp op, ElementType element, double start,
                      const Numbers &values, const Numbers &wanted) {
    auto body = [&](uint32_t step) {
      uint32_t tile = emit(LuminalOpContiguous, element, {}, 3), at = index(2);
      int64_t bits = isFloat(element) ? std::bit_cast<int64_t>(start)
                                      : static_cast<int64_t>(start);
      emit(LuminalOpStore, element,
           {tile, at, emit(LuminalOpConstant, element, {}, bits)});
      uint32_t inner = emit(LuminalOpLoop, I64, {index(0), step});
      emit(op, element, {tile, at, load(0, element, inner)});
      emit(LuminalOpEnd, I64, {inner});
      return emit(LuminalOpLoad, element, {tile, at});
    };
    expectEach({listOf(element, values)}, listOf(element, wanted), body);
  }

  Subject subject = openSubject(GetParam());
  std::vector<LuminalInstruction> list;
};

TEST_P(Instructions, FunctionsOfFloats) {
  for (auto [type, unit] : {std::pair(F32, 0x1p-23), std::pair(F64, 0x1p-52)}) {
    expect(LuminalOpExp2, type, {{0, 10, -140, -kInf, kInf, kNan, 2000}},
           {1, 1024, 0x1p-140, 0, kInf, kNan, kInf});
    expect(LuminalOpExp2, type, {{0.5, -20.25}},
           {1.4142135623730951, 8.019413139855523e-07}, 4 * unit);
    expect(LuminalOpLog2, type, {{1, 8, 0x1p-140, 0, -1, kInf, kNan}},
           {0, 3, -140, -kInf, kNan, kInf, kNan});
    expect(LuminalOpLog2, type, {{10, 0.75}},
           {3.3219280948873622, -0.41503749927884381}, 4 * unit);
    expect(LuminalOpSin, type, {{0, -0.0, 1, 1e6, kInf}},
           {0, -0.0, 0.8414709848078965, -0.34999350217129294, kNan}, 4 * unit);
    expect(LuminalOpRecip, type, {{4, 3, 0, -0.0, -kInf, kNan}},
           {0.25, 1.0 / 3, kInf, -kInf, -0.0, kNan});
    expect(LuminalOpSqrt, type, {{9, 2, -0.0, -1, kInf}},
           {3, 1.4142135623730951, -0.0, kNan, kInf});
  }
}

TEST_P(Instructions, Add) {
  expect(LuminalOpAdd, F32,
         {{0x1p24, -0.0, kInf, 0x1p-149}, {1, -0.0, -kInf, 0x1p-149}},
         {0x1p24, -0.0, kNan, 0x1p-148});
  expect(LuminalOpAdd, F64, {{0x1p24}, {1}}, {0x1p24 + 1});
  expect(LuminalOpAdd, I8, {{127, -128}, {1, -1}}, {-128, 127});
  expect(LuminalOpAdd, UI16, {{65535}, {2}}, {1});
  expect(LuminalOpAdd, I1, {{0, 0, 1, 1}, {0, 1, 0, 1}}, {0, 1, 1, 1});
}

TEST_P(Instructions, Mul) {
  expect(LuminalOpMul, F32, {{3, 0, -1, 0x1p100}, {0.5, kInf, 0, 0x1p100}},
         {1.5, kNan, -0.0, kInf});
  expect(LuminalOpMul, I32, {{65536, -3}, {65537, 5}}, {65536, -15});
  expect(LuminalOpMul, I1, {{0, 0, 1, 1}, {0, 1, 0, 1}}, {0, 0, 0, 1});
}

TEST_P(Instructions, AFalseMaskIsAStrongZero) {
  Tensor mask = listOf(I1, {0, 0, 0, 1, 1});
  expect(LuminalOpMul, {mask, listOf(F32, {kNan, kInf, -1, -0.0, kNan})},
         listOf(F32, {0, 0, 0, -0.0, kNan}));
  expect(LuminalOpMul, {mask, listOf(I64, {1, 2, -3, 4, -5})},
         listOf(I64, {0, 0, 0, 4, -5}));
}

TEST_P(Instructions, ResultsAreRoundedBeforeTheirNextUse) {
  // Neither a wider register nor a fused multiply-add may keep the last term.
  auto body = [&](uint32_t step) {
    uint32_t x = load(0, F32, step), square = emit(LuminalOpMul, F32, {x, x});
    return emit(LuminalOpAdd, F32, {square, load(1, F32, step)});
  };
  expectEach({listOf(F32, {1 + 0x1p-20}), listOf(F32, {-1})},
             listOf(F32, {0x1p-19}), body);
}

TEST_P(Instructions, Mod) {
  expect(LuminalOpMod, F32,
         {{5.5, -5.5, -4, 1, 1, 0x1p100}, {2, 2, 2, 0, kInf, 3}},
         {1.5, -1.5, -0.0, kNan, 1, 1});
  expect(LuminalOpMod, I32, {{7, -7, 7, 7, -0x1p31}, {3, 3, -3, 0, -1}},
         {1, -1, 1, 7, 0});
  expect(LuminalOpMod, {integers(I64, {INT64_MIN}), integers(I64, {-1})},
         integers(I64, {0}));
  expect(LuminalOpMod, {integers(UI64, {-1}), integers(UI64, {10})},
         integers(UI64, {5}));
}

TEST_P(Instructions, LessThan) {
  expect(LuminalOpLessThan, F32, {{1, 2, kNan, 1, -0.0}, {2, 2, 1, kNan, 0}},
         {1, 0, 0, 0, 0});
  expect(LuminalOpLessThan, I8, {{-1, 1}, {1, -1}}, {1, 0});
  expect(LuminalOpLessThan, I1, {{0, 1, 1}, {1, 0, 1}}, {1, 0, 0});
  expect(LuminalOpLessThan, {integers(UI64, {-1, 1}), integers(UI64, {1, -1})},
         listOf(I1, {0, 1}));
}

TEST_P(Instructions, CastsToFloatsRoundOnce) {
  expectCast(listOf(F32, {2049, 2051, 65519, 65520, 0x1p-25, 0x3p-25, kNan}),
             listOf(F16, {2048, 2052, 65504, kInf, 0, 0x1p-23, kNan}));
  expectCast(listOf(F32, {257, 259, -0.0, 0x1.ffp127, 0x1p-133, kNan}),
             listOf(BF16, {256, 260, -0.0, kInf, 0x1p-133, kNan}));
  expectCast(listOf(F64, {2049 + 0x1p-30}), listOf(F16, {2050}));
  expectCast(listOf(F64, {1e300, 1e-300}), listOf(F32, {kInf, 0}));
  for (ElementType half : {F16, BF16})
    expectCast(listOf(half, {-1.5, 0x1p-24, -kInf}),
               listOf(F32, {-1.5, 0x1p-24, -kInf}));
  expectCast(integers(I64, {-3, (int64_t{1} << 60) + (int64_t{1} << 36) + 1}),
             listOf(F32, {-3, 0x1p60 + 0x1p37}));
  expectCast(integers(UI64, {-1}), listOf(F64, {0x1p64}));
  expectCast(listOf(I1, {0, 1}), listOf(F32, {0, 1}));
}

TEST_P(Instructions, CastsToIntegers) {
  Tensor floats = listOf(F32, {1.9, -1.9, 300, -300, kNan, kInf, -kInf, -0.0});
  expectCast(floats, listOf(I8, {1, -1, 127, -128, 0, 127, -128, 0}));
  expectCast(floats, listOf(UI8, {1, 0, 255, 0, 0, 255, 0, 0}));
  expectCast(floats,
             integers(I64, {1, -1, 300, -300, 0, INT64_MAX, INT64_MIN, 0}));
  expectCast(floats, listOf(I1, {1, 1, 1, 1, 1, 1, 1, 0}));
  expectCast(listOf(I32, {257, -1, 256}), listOf(UI8, {1, 255, 0}));
  expectCast(listOf(I32, {256, 0}), listOf(I1, {1, 0}));
  expectCast(listOf(I8, {-1}), integers(UI64, {-1}));
  expectCast(listOf(UI8, {255}), listOf(I32, {255}));
}

TEST_P(Instructions, AQuotientIsRoundedDown) {
  expect(LuminalOpQuotient, {listOf(I64, {7, -7, -6, 0, 0x1p40})},
         listOf(I64, {2, -3, -2, 0, 366503875925}), 0, /*number=*/3);
}

TEST_P(Instructions, ReductionsInLoopsOfAnyLength) {
  expectPrefixes(LuminalOpSumReduce, F32, 0.5, {1, 2, kInf},
                 {0.5, 1.5, 3.5, kInf});
  expectPrefixes(LuminalOpSumReduce, I8, -1, {127, 2}, {-1, 126, -128});
  expectPrefixes(LuminalOpSumReduce, I1, 0, {0, 1, 1}, {0, 0, 1, 1});
  expectPrefixes(LuminalOpMaxReduce, F32, -kInf, {-2, -3, kNan, 5},
                 {-kInf, -2, -2, kNan, kNan});
  expectPrefixes(LuminalOpMaxReduce, I16, -32768, {-5, 7}, {-32768, -5, 7});
  expectPrefixes(LuminalOpMaxReduce, UI8, 0, {200, 7}, {0, 200, 200});
}

TEST_P(Instructions, ALoopMayStartAnywhereOrEndBeforeItStarts) {
  auto body = [&](uint32_t step) {
    uint32_t tile = emit(LuminalOpContiguous, I64, {}, 1), zero = index(0);
    emit(LuminalOpStore, I64, {tile, zero, zero});
    uint32_t inner =
        emit(LuminalOpLoop, I64, {load(0, I64, step), load(1, I64, step)});
    emit(LuminalOpSumReduce, I64, {tile, zero, inner});
    emit(LuminalOpEnd, I64, {inner});
    return emit(LuminalOpLoad, I64, {tile, zero});
  };
  expectEach({listOf(I64, {2, 5, 0}), listOf(I64, {5, 2, -1})},
             listOf(I64, {9, 0, 0}), body);
}

std::vector<std::string> listPluginSubjects() {
  std::vector<std::string> names = listSubjects();
  std::erase_if(
      names, [](const std::string &name) { return !findDevicePlugin(name); });
  return names;
}

INSTANTIATE_TEST_SUITE_P(Plugins, Instructions,
                         ::testing::ValuesIn(listPluginSubjects()), nameTest);

} // namespace
} // namespace luminal::runtime::testing
