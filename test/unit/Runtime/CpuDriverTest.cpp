// What only the CPU driver promises.

#include "../../../lib/Runtime/ThreadPool.h"
#include "Luminal/Runtime/OS.h"
#include "Runtime/Plans.h"

#include <cfenv>
#include <random>
#include <thread>

#include <sys/wait.h>

static thread_local int64_t allocations = 0;

void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace luminal::runtime::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using Space = Operand::Space;

constexpr int64_t kSize = 4096;

/// One launch from `kSize` floats to as many.
Plan planOf(Kernel kernel) {
  TensorType type{ElementType::F32, {kSize}};
  return {.inputs = {type},
          .results = {type},
          .kernels = {std::move(kernel)},
          .launches = {{0,
                        {{Space::Input, 0, type.bytes()},
                         {Space::Result, 0, type.bytes()}}}}};
}

Tensor filled(double value) {
  return tensorOf({ElementType::F32, {kSize}}, {value});
}

void third(void *const *operands, void *, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<float *>(operands[1])[i] =
        static_cast<float *>(operands[0])[i] / 3;
}

double processSeconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

TEST(CpuDriver, AnAbsentDeviceIsAnError) {
  EXPECT_EQ(errorOf(openDevice("tpu:1")), "device 'tpu:1' is not available");
}

TEST(CpuDriver, HasScratchForNoMoreThreadsThanCpus) {
  Plan plan = planOf(cpuKernel(third, kSize, 1, 1000));
  auto arenaWith = [&](int64_t threads) {
    return must(must(openDevice("cpu", threads))->load(plan))->arenaBytes();
  };
  EXPECT_EQ(arenaWith(1), 1024U);
  EXPECT_EQ(arenaWith(100'000), 1024U * os::usableCpus());
  plan.kernels[0].grain = kSize;
  EXPECT_EQ(arenaWith(0), 1024U);
}

TEST(CpuDriver, ARunAllocatesNothing) {
  std::unique_ptr<Device> device = must(openDevice("cpu"));
  Loaded loaded(*device, planOf(cpuKernel(third, kSize, 8, 100)));
  Buffers inputs = must(allocateAll(*device, loaded.plan.inputs));
  Buffers results = must(allocateAll(*device, loaded.plan.results));
  int64_t before = allocations;
  ASSERT_GT(before, 0);
  ASSERT_TRUE(loaded.program->run(inputs, results));
  EXPECT_EQ(allocations, before);
}

TEST(CpuDriver, IgnoresAndKeepsTheHostsFloatMode) {
  std::fesetround(FE_TOWARDZERO);
  std::unique_ptr<Device> device = must(openDevice("cpu"));
  Loaded program(*device, planOf(cpuKernel(third, kSize, 8)));
  Tensor one = filled(1), subnormal = filled(0x3p-140);
  std::feclearexcept(FE_ALL_EXCEPT);
  Tensor rounded = program({one}), tiny = program({subnormal});
  int raised = std::fetestexcept(FE_ALL_EXCEPT), rounding = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(raised, 0);
  EXPECT_EQ(rounding, FE_TOWARDZERO);
  EXPECT_THAT(valuesOf(rounded), Each(1.0F / 3));
  EXPECT_THAT(valuesOf(tiny), Each(0x1p-140));
}

#ifdef __x86_64__
TEST(CpuDriver, KeepsSubnormalsThatTheHostWouldFlush) {
  constexpr unsigned kFlushSubnormals = 0x8040;
  Tensor subnormal = filled(0x3p-140);
  unsigned usual = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(usual | kFlushSubnormals);
  std::unique_ptr<Device> device = must(openDevice("cpu"));
  Tensor tiny =
      Loaded(*device, planOf(cpuKernel(third, kSize, 8)))({subnormal});
  unsigned after = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(usual);
  EXPECT_EQ(after & kFlushSubnormals, kFlushSubnormals);
  EXPECT_THAT(valuesOf(tiny), Each(0x1p-140));
}
#endif

TEST(CpuDriver, TheChildOfAForkRunsToo) {
  std::unique_ptr<Device> device = must(openDevice("cpu"));
  auto program =
      std::make_unique<Loaded>(*device, planOf(cpuKernel(third, kSize, 8)));
  // Some forks will happen while this thread is in a run.
  std::jthread busy([&](const std::stop_token &stop) {
    Buffers inputs = must(allocateAll(*device, program->plan.inputs));
    Buffers results = must(allocateAll(*device, program->plan.results));
    while (!stop.stop_requested())
      ASSERT_TRUE(program->program->run(inputs, results));
  });
  for (int round = 0; round < 5; ++round) {
    pid_t child = fork();
    if (child == 0) {
      alarm(30);
      bool right = valuesOf((*program)({filled(6)})) == valuesOf(filled(2));
      program.reset();
      device.reset();
      std::_Exit(!right);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST(CpuDriver, IdleThreadsSleep) {
  std::unique_ptr<Device> device = must(openDevice("cpu"));
  Loaded program(*device, planOf(cpuKernel(third, kSize, 8)));
  program({filled(1)});
  double before = processSeconds();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(processSeconds() - before, 0.04);
}

/// Steps that count each visit of each task, and note any visit that comes too
/// early or finds its scratch memory in use.
struct Audit {
  struct Stage {
    std::vector<std::atomic<int>> visits;
    Stage *previous;
    Audit *audit;
    void *operand = this;
  };

  static void visit(void *const *operands, void *scratch, int64_t begin,
                    int64_t end) {
    auto &stage = *static_cast<Stage *>(operands[0]);
    std::atomic_ref inUse(*static_cast<int *>(scratch));
    stage.audit->faults += inUse.exchange(1);
    int round = stage.visits[begin] + 1;
    if (stage.previous)
      for (const std::atomic<int> &visits : stage.previous->visits)
        stage.audit->faults += visits != round;
    for (int64_t task = begin; task < end; ++task)
      ++stage.visits[task];
    inUse = 0;
  }

  Audit(int64_t threads, int steps, unsigned seed) : scratch(threads) {
    std::mt19937 random(seed);
    job.scratch = reinterpret_cast<std::byte *>(scratch.data());
    job.scratchStride = sizeof(int);
    for (int i = 0; i < steps; ++i) {
      int64_t tasks = std::uniform_int_distribution(1, 40)(random);
      int64_t grain = std::uniform_int_distribution(1, 16)(random);
      stages.emplace_back(
          new Stage{std::vector<std::atomic<int>>(tasks),
                    stages.empty() ? nullptr : stages.back().get(), this});
      job.append({visit, &stages.back()->operand, tasks, grain});
    }
  }

  std::vector<int> scratch;
  std::vector<std::unique_ptr<Stage>> stages;
  std::atomic<int> faults = 0;
  Job job;
};

TEST(ThreadPool, RunsEachTaskOnceAndInOrderWithAnyNumberOfThreads) {
  constexpr int kRounds = 300;
  for (int64_t threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    Audit first(threads, 60, 1), second(threads, 3, 2);
    std::unique_lock turn = pool.lock();
    double before = processSeconds();
    for (int round = 0; round < kRounds; ++round) {
      pool.run(first.job);
      pool.run(second.job);
    }
    pool.forgetJobs();
    // Barriers that waited for every thread would each cost time slices.
    EXPECT_LT(processSeconds() - before, 5);
    for (const Audit *audit : {&first, &second}) {
      EXPECT_EQ(audit->faults, 0);
      for (const auto &stage : audit->stages)
        for (const std::atomic<int> &visits : stage->visits)
          ASSERT_EQ(visits, kRounds);
    }
  }
}

TEST(ThreadPool, WakesSleepersAndStealsFromAThreadThatIsStuck) {
  // Task 0 ends only after all the others, also those in its thread's range.
  std::atomic<int64_t> finished = 0;
  void *operand = &finished;
  Job job;
  job.append({[](void *const *, void *, int64_t, int64_t) {
                std::this_thread::sleep_for(5ms);
              },
              nullptr, 1, 1});
  job.append({[](void *const *operands, void *, int64_t begin, int64_t) {
                auto &count = *static_cast<std::atomic<int64_t> *>(operands[0]);
                for (int wait = 0; begin == 0 && count < 9 && wait < 20'000;
                     ++wait)
                  std::this_thread::sleep_for(1ms);
                count += begin != 0 || count == 9;
              },
              &operand, 10, 1});
  ThreadPool pool(2);
  std::this_thread::sleep_for(5ms);
  std::unique_lock turn = pool.lock();
  pool.run(job);
  pool.forgetJobs();
  EXPECT_EQ(finished, 10);
}

TEST(ThreadPool, CountsTasksBeyond32Bits) {
  std::atomic<int64_t> total = 0;
  void *operand = &total;
  Job job;
  job.append({[](void *const *operands, void *, int64_t begin, int64_t end) {
                *static_cast<std::atomic<int64_t> *>(operands[0]) +=
                    end - begin;
              },
              &operand, (int64_t{5} << 32) + 1, int64_t{1} << 30});
  ThreadPool pool(3);
  std::unique_lock turn = pool.lock();
  pool.run(job);
  pool.forgetJobs();
  EXPECT_EQ(total, job.steps[0].tasks);
}

} // namespace
} // namespace luminal::runtime::testing
