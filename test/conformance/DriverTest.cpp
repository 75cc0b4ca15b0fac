// What every driver must do. A new driver adds its form of the kernel in
// AddReversed.h.

#include "Conformance.h"
#include "Luminal/Runtime/Cuda.h"
#include "Luminal/Runtime/Plugin.h"
#include "Luminal/Runtime/Vulkan.h"
#include "Runtime/AddReversed.h"

#include <random>
#include <thread>

namespace luminal::runtime::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using Source = Constant::Source;
using Space = Operand::Space;

Tensor ramp(int64_t size) {
  Tensor tensor = must(Tensor::allocate({ElementType::F32, {size}}));
  for (int64_t i = 0; i < size; ++i)
    tensor.setFloat(i, static_cast<double>(i));
  return tensor;
}

class Conformance : public ::testing::TestWithParam<std::string> {
protected:
  Conformance() {
    const std::string &name = subject.name;
    kernel =
        isVulkanDeviceName(name)
            ? addReversedOnVulkan(must(describeVulkanDevice(name)).subgroupSize)
        : isCudaDeviceName(name) ? addReversedOnCuda()
        : findDevicePlugin(name) ? addReversedOnPlugin()
                                 : addReversedOnCpu();
  }

  Plan chain(size_t count) const { return testing::chain(kernel, count); }
  Plan withConstants(const Tensor &value) const {
    return testing::withConstants(kernel, value);
  }

  Subject subject = openSubject(GetParam());
  std::unique_ptr<Device> &device = subject.device;
  Kernel kernel;
};

TEST_P(Conformance, BuffersKeepTheirContents) {
  for (const Tensor &tensor : {tensorOf({ElementType::I16, {2, 3}}, {1, -2, 3}),
                               tensorOf({ElementType::F64, {0}}, {})}) {
    Tensor back = must(must(device->upload(tensor))->download());
    EXPECT_EQ(back.type(), tensor.type());
    EXPECT_EQ(valuesOf(back), valuesOf(tensor));
  }
}

TEST_P(Conformance, ALargeBufferKeepsItsContents) {
  Tensor tensor = ramp(5'000'001);
  Tensor back = must(must(device->upload(tensor))->download());
  EXPECT_TRUE(std::ranges::equal(back.as<float>(), tensor.as<float>()));
}

TEST_P(Conformance, ANewBufferHoldsZeros) {
  std::shared_ptr<Buffer> neighbour = must(device->upload(filled(1)));
  must(device->upload(filled(2)));
  EXPECT_THAT(valuesOf(must(must(device->allocate(vectorType()))->download())),
              Each(0));
  EXPECT_THAT(valuesOf(must(neighbour->download())), Each(1));
}

TEST_P(Conformance, ABufferThatDoesNotFitIsAnError) {
  for (int64_t size : {int64_t{1} << 50, INT64_MAX})
    EXPECT_FALSE(device->allocate({ElementType::F32, {size}}));
}

TEST_P(Conformance, OperandsMayStartAnywhere) {
  for (size_t skipped : {1, 4, 16, 64}) {
    Tensor longer = ramp(kSize + 70);
    size_t offset = skipped * sizeof(float);
    Plan plan{.inputs = {longer.type()},
              .results = {longer.type()},
              .constants = {{Source::Value, longer.type(), longer},
                            {Source::Computed, longer.type()}},
              .kernels = {kernel},
              .arenaBytes = 2 * kSlot};
    Operand input = at(Space::Input, 0, offset),
            value = at(Space::Constant, 0, offset),
            computed = at(Space::Constant, 1, offset),
            between = at(Space::Arena, 64, offset);
    plan.loadLaunches = {{0, {value, value, computed}}};
    plan.launches = {{0, {input, value, between}},
                     {0, {between, computed, at(Space::Result, 0, offset)}}};
    std::vector<double> expected(kSize + 70);
    std::fill_n(&expected[skipped], kSize, 2 * (kSize - 1 + 2 * skipped));
    EXPECT_EQ(valuesOf(Loaded(*device, plan)({longer})), expected);
  }
}

TEST_P(Conformance, EmptyTensorsAndPlansRun) {
  TensorType empty{ElementType::F32, {0, 3}};
  Plan plan{.inputs = {empty}, .results = {empty}, .kernels = {kernel}};
  EXPECT_EQ(Loaded(*device, plan)({must(Tensor::allocate(empty))}).type(),
            empty);
  plan.kernels[0].tasks = 0;
  plan.launches = {{0, {{Space::Input}, {Space::Arena}, {Space::Result}}}};
  EXPECT_EQ(Loaded(*device, plan)({must(Tensor::allocate(empty))}).type(),
            empty);
}

TEST_P(Conformance, AnInputOfALaunchMayBeEmpty) {
  Plan plan = chain(1);
  // The kernel uses only its first three operands.
  std::vector<Operand> &operands = plan.launches[0].operands;
  operands.insert(operands.end(), {{Space::Arena}, at(Space::Result, 0)});
  if (isCudaDeviceName(GetParam()))
    plan.kernels = {addReversedOnCuda(operands.size())};
  EXPECT_THAT(valuesOf(Loaded(*device, plan)({filled(1)})), Each(2));
}

TEST_P(Conformance, APoisonedArenaReadsAsNaN) {
  Plan plan = emptyPlan(kernel);
  plan.arenaBytes = kSlot;
  plan.launches = {
      {0, {at(Space::Input, 0), at(Space::Arena, 0), at(Space::Result, 0)}}};
  Loaded loaded(*device, plan);
  EXPECT_GE(loaded.program->arenaBytes(), kSlot);
  ASSERT_TRUE(loaded.program->poisonArena());
  EXPECT_THAT(valuesOf(loaded({filled(1)})), Each(::testing::IsNan()));
}

TEST_P(Conformance, LaunchesActAsIfInOrder) {
  // Launches read and write ranges that overlap at random.
  constexpr size_t kSlots = 6;
  for (int round = 0; round < 8; ++round) {
    std::mt19937 random(round);
    Plan plan = emptyPlan(kernel);
    plan.arenaBytes = kSlots * kBytes;
    plan.results.assign(kSlots, vectorType());
    Operand input = at(Space::Input, 0);
    for (size_t i = 0; i < kSlots; ++i)
      plan.launches.push_back(
          {0, {input, input, at(Space::Arena, i * kBytes)}});
    auto draw = [&] {
      return at(Space::Arena,
                random() % 20 * 1024 + (random() % 4 == 0 ? 64 : 0));
    };
    auto overlap = [](Operand a, Operand b) {
      return a.index < b.index + kBytes && b.index < a.index + kBytes;
    };
    while (plan.launches.size() < 30)
      if (Operand a = draw(), b = draw(), to = draw();
          !overlap(a, to) && !overlap(b, to))
        plan.launches.push_back({0, {a, b, to}});
    for (size_t i = 0; i < kSlots; ++i)
      plan.launches.push_back(
          {0, {at(Space::Arena, i * kBytes), input, at(Space::Result, i)}});

    std::vector<float> arena(kSlots * kSize), results(kSlots * kSize);
    Tensor given = ramp(kSize);
    auto address = [&](Operand operand) -> void * {
      if (operand.space == Space::Input)
        return given.data();
      return operand.space == Space::Arena
                 ? &arena[operand.index / sizeof(float)]
                 : &results[operand.index * kSize];
    };
    auto function = reinterpret_cast<CpuFunction>(
        const_cast<void *>(addReversedOnCpu().code.get()));
    for (const auto &[unused, operands] : plan.launches)
      function(std::array{address(operands[0]), address(operands[1]),
                          address(operands[2])}
                   .data(),
               nullptr, 0, kSize);

    std::vector<Tensor> got =
        must(call(*device, *must(device->load(plan)), plan, {{given}}));
    for (size_t i = 0; i < kSlots; ++i)
      ASSERT_TRUE(std::ranges::equal(
          got[i].as<float>(), std::span(results).subspan(i * kSize, kSize)))
          << "round " << round;
  }
}

TEST_P(Conformance, EachLaunchSeesAllOfTheOneBefore) {
  Loaded program(*device, chain(40));
  for (int run = 0; run < (GetParam() == "cpu" ? 100 : 10); ++run) {
    ASSERT_TRUE(program.program->poisonArena());
    ASSERT_THAT(valuesOf(program({ramp(kSize)})), Each((kSize - 1) * 0x1p39));
  }
}

TEST_P(Conformance, ResultsCanBeHeldAndFedBack) {
  Loaded program(*device, chain(3));
  Tensor first = program({filled(1)}), second = program({first});
  EXPECT_THAT(valuesOf(program({second})), Each(512));
  EXPECT_THAT(valuesOf(first), Each(8));
  EXPECT_THAT(valuesOf(second), Each(64));
}

TEST_P(Conformance, SeveralThreadsMayCallAtOnce) {
  Loaded shared(*device, chain(5));
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 4; ++thread)
    threads.emplace_back([&, thread] {
      for (int run = 0; run < (GetParam() == "cpu" ? 50 : 10); ++run) {
        ASSERT_THAT(valuesOf(shared({filled(thread)})), Each(32 * thread));
        Loaded own(*device, chain(2));
        ASSERT_THAT(valuesOf(own({filled(thread)})), Each(4 * thread));
      }
    });
}

TEST_P(Conformance, LoadLaunchesRunOnceAndTheirInputsAreLetGo) {
  Tensor value = filled(10), parameter = filled(100);
  auto owner = std::make_shared<int>();
  Loaded program(*device,
                 withConstants(Tensor::borrow(vectorType(), value.data())),
                 {Tensor::borrow(vectorType(), parameter.data(), owner)});
  EXPECT_EQ(owner.use_count(), 1);
  value.setFloat(0, -1);
  parameter.setFloat(0, -1);
  EXPECT_THAT(valuesOf(program({filled(1)})), Each(111));
}

TEST_P(Conformance, AProgramOutlivesItsDeviceAndBorrowedConstants) {
  Tensor value = filled(10);
  Plan plan = withConstants(Tensor::borrow(vectorType(), value.data()));
  plan.launches[0].operands[1].index = 0;
  std::unique_ptr<Program> program = must(device->load(plan, {{filled(0)}}));
  Buffers inputs = must(uploadAll(*device, {{filled(1)}}));
  Buffers results = must(allocateAll(*device, plan.results));
  device.reset();
  plan = {};
  value.setFloat(0, -1);
  ASSERT_TRUE(program->run(inputs, results));
  EXPECT_THAT(valuesOf(must(results[0]->download())), Each(11));
}

TEST_P(Conformance, EachLaunchGetsATime) {
  Loaded loaded(*device, chain(3));
  Buffers inputs = must(uploadAll(*device, {{filled(1)}}));
  Buffers results = must(allocateAll(*device, loaded.plan.results));
  std::vector<double> seconds;
  for (int run = 0; run < 3; ++run) {
    seconds.assign(3, -1);
    ASSERT_TRUE(loaded.program->run(inputs, results, seconds));
    EXPECT_THAT(seconds, Each(::testing::Gt(0)));
    EXPECT_THAT(valuesOf(must(results[0]->download())), Each(8));
    ASSERT_TRUE(loaded.program->run(inputs, results));
    if (run == 1)
      results = must(allocateAll(*device, loaded.plan.results));
  }
  seconds.pop_back();
  EXPECT_THAT(errorOf(loaded.program->run(inputs, results, seconds)),
              HasSubstr("one time for each launch"));
}

TEST_P(Conformance, WrongBuffersAreRefused) {
  Loaded loaded(*device, chain(1));
  Buffers right = must(allocateAll(*device, loaded.plan.results));
  Buffers wrong = {must(device->allocate({ElementType::I32, {2}}))};
  Program &program = *loaded.program;
  EXPECT_EQ(errorOf(program.run({}, right)),
            "the call has 0 inputs, and should have 1");
  EXPECT_EQ(errorOf(program.run(wrong, right)),
            "input 0 is 2xi32, and should be 1001xf32");
  EXPECT_EQ(errorOf(program.run(right, {nullptr})),
            "result 0 is not on this device");
  EXPECT_EQ(errorOf(program.run(right, right)),
            "result 0 overlaps another buffer of the call");
}

TEST_P(Conformance, WrongParametersAreRefused) {
  Plan plan = withConstants(filled(1));
  EXPECT_EQ(errorOf(device->load(plan)), "parameter 0 is missing");
  EXPECT_EQ(errorOf(device->load(plan, {{Tensor()}})),
            "parameter 0 is 0xf32, and should be 1001xf32");
}

TEST_P(Conformance, WrongPlansAreRefused) {
  auto faultOf = [&](auto edit) {
    Plan plan = chain(2);
    edit(plan);
    return errorOf(device->load(plan));
  };
  EXPECT_THAT(faultOf([](Plan &plan) { plan.arenaBytes = kSlot; }),
              HasSubstr("launch 0 has an operand outside its buffer"));
  EXPECT_THAT(faultOf([](Plan &plan) { plan.launches[1].kernel = 1; }),
              HasSubstr("launch 1 has no kernel"));
  EXPECT_THAT(faultOf([](Plan &plan) { plan.kernels[0].grain = 0; }),
              HasSubstr("a kernel that cannot run"));
  EXPECT_THAT(faultOf([](Plan &plan) { plan.launches[0].operands.pop_back(); }),
              HasSubstr("writes to what it may only read"));
  EXPECT_THAT(
      faultOf([](Plan &plan) { plan.loadLaunches = plan.launches; }),
      HasSubstr("load-time launch 0 has an operand that is no constant"));
}

TEST_P(Conformance, AnArenaThatDoesNotFitIsAnErrorWithItsSize) {
  Plan plan = chain(2);
  plan.arenaBytes = size_t{1} << 50;
  EXPECT_THAT(errorOf(device->load(plan)),
              HasSubstr("arena of 1125899906842624 bytes"));
}

INSTANTIATE_TEST_SUITE_P(Drivers, Conformance,
                         ::testing::ValuesIn(listSubjects()), nameTest);

} // namespace
} // namespace luminal::runtime::testing
