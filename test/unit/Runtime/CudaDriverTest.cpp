// What the CUDA driver does beyond the conformance tests, on the simulator.

#include "Runtime/Cuda/CudaDriver.h"
#include "Runtime/AddReversed.h"
#include "Runtime/Cuda/Connection.h"

#include <condition_variable>
#include <dlfcn.h>
#include <set>
#include <sys/wait.h>
#include <thread>

namespace luminal::runtime::testing {
namespace {

using cuda::Address;
using cuda::Api;
using cuda::Code;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Space = Operand::Space;

/// Calls a function of the driver that the runtime has no use for.
template <typename... Arguments>
void driver(const char *name, Arguments... arguments) {
  void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  ASSERT_TRUE(function) << name;
  ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...), 0)
      << name;
}

const Api &real() {
  static const Api api = must(Api::ofSystem());
  return api;
}

/// The calls that the device under test made, of those that `record` watches.
std::string calls;

template <auto member, char letter>
void record(Api &api) {
  api.*member = [](auto... arguments) {
    calls += letter;
    return (real().*member)(arguments...);
  };
}

/// The test plays a caller with a stream and memory of its own.
class Cuda : public ::testing::Test {
protected:
  Cuda() { calls.clear(); }

  Device &device() {
    if (!opened)
      opened = must(cuda::openDevice(api, "cuda", 2));
    return *opened;
  }

  CudaProgram &load(const Plan &plan) {
    program = must(device().load(plan));
    return dynamic_cast<CudaProgram &>(*program);
  }

  uint64_t upload(const Tensor &tensor) {
    return *memory.emplace_back(must(caller->store(tensor.type(), &tensor)));
  }

  std::vector<double> read(uint64_t address, TensorType type = vectorType()) {
    Tensor tensor = must(Tensor::allocate(std::move(type)));
    EXPECT_EQ(errorOf(caller->read(address, tensor.as<std::byte>())), "");
    return valuesOf(tensor);
  }

  std::string enqueue(uint64_t input, uint64_t result) {
    return errorOf(dynamic_cast<CudaProgram &>(*program).enqueue(
        caller->stream, {&input, 1}, {&result, 1}));
  }

  Kernel edited(const std::function<void(CudaKernel &)> &edit) const {
    auto code = std::make_shared<CudaKernel>(
        *static_cast<const CudaKernel *>(kernel.code.get()));
    edit(*code);
    return {kernel.name, code};
  }

  std::string faultOf(const std::function<void(CudaKernel &)> &edit) {
    return errorOf(device().load(chain(edited(edit), 1)));
  }

  Api api = real();
  std::shared_ptr<cuda::Connection> caller =
      must(cuda::Connection::open(must(cuda::Card::choose(api, "cuda"))));
  std::vector<cuda::Allocation> memory;
  Kernel kernel = addReversedOnCuda();
  std::unique_ptr<Device> opened;
  std::unique_ptr<Program> program;
};

TEST_F(Cuda, DescribesTheDevice) {
  CudaDescription card = must(describeCudaDevice("cuda:0"));
  EXPECT_THAT(listDevices(),
              ::testing::Contains(::testing::Field(&DeviceInfo::description,
                                                   HasSubstr(card.name))));
  EXPECT_GE(card.major * 10 + card.minor, 75);
  EXPECT_EQ(card.groupThreads, 1024);
  EXPECT_EQ(card.coreSharedBytes - card.reservedSharedBytes,
            card.groupSharedBytes);
  EXPECT_GT(card.memoryBytes, card.l2Bytes);
}

TEST_F(Cuda, SaysWhyADeviceIsMissing) {
  for (const char *name :
       {"cuda:", "cuda:-1", "cuda:0x", "cuda:sm_80", "cudas"})
    EXPECT_FALSE(isCudaDeviceName(name)) << name;
  EXPECT_EQ(errorOf(openDevice("cuda:1")),
            "device 'cuda:1' is not available: the last CUDA device has the "
            "number 0");
  EXPECT_THAT(
      errorOf(cuda::openDevice(Api::open("libabsent.so"), "cuda", 1)),
      HasSubstr("not available: no NVIDIA driver is installed (libabsent.so"));
  EXPECT_THAT(errorOf(Api::open("libm.so.6")),
              HasSubstr("libm.so.6 lacks the function cu"));
}

TEST_F(Cuda, NamesTheLimitThatAKernelBreaks) {
  EXPECT_EQ(faultOf([](CudaKernel &code) { code.threads = 1025; }),
            "the kernel 'add_reversed' needs 1025 threads in a block, and the "
            "device's limit is 1024");
  EXPECT_THAT(faultOf([](CudaKernel &code) { code.groups[1] = 65536; }),
              HasSubstr("65536 blocks along y"));
  EXPECT_THAT(faultOf([](CudaKernel &code) { code.sharedBytes = 1 << 20; }),
              HasSubstr("1048576 bytes of shared memory"));
  EXPECT_THAT(faultOf([](CudaKernel &code) { code.maps.resize(1); }),
              HasSubstr("malformed tensor map"));
  Plan plan = chain(kernel, 1);
  plan.launches[0].operands.resize(513, at(Space::Result, 0));
  EXPECT_THAT(errorOf(device().load(plan)),
              HasSubstr("4104 bytes of parameters"));
}

TEST_F(Cuda, RefusedPtxComesWithTheCompilersLog) {
  EXPECT_THAT(faultOf([](CudaKernel &code) {
                code.ptx.insert(code.ptx.find("ret;"), "frobnicate;");
              }),
              AllOf(HasSubstr("cannot compile the kernel 'add_reversed': "
                              "CUDA_ERROR_INVALID_PTX\n"),
                    HasSubstr("frobnicate")));
  EXPECT_THAT(
      faultOf([](CudaKernel &code) {
        code.ptx.replace(code.ptx.find("8.0"), 3, "9.9");
      }),
      HasSubstr("its PTX is newer than the driver, which supports CUDA"));
}

TEST_F(Cuda, AKernelMayUseAllSharedMemory) {
  Kernel large = edited([&](CudaKernel &code) {
    code.sharedBytes = caller->description.groupSharedBytes;
  });
  EXPECT_THAT(valuesOf(Loaded(device(), chain(large, 1))({filled(1)})),
              Each(2));
}

TEST_F(Cuda, KernelsAreCompiledSideBySideAndOnce) {
  static std::mutex mutex;
  static std::condition_variable arrived;
  static std::set<std::thread::id> threads;
  threads.clear();
  api.cuModuleLoadDataEx = [](auto... arguments) {
    std::unique_lock lock(mutex);
    calls += 'c';
    threads.insert(std::this_thread::get_id());
    arrived.notify_all();
    EXPECT_TRUE(arrived.wait_for(lock, std::chrono::seconds(60),
                                 [] { return threads.size() == 2; }));
    return real().cuModuleLoadDataEx(arguments...);
  };
  Plan plan = chain(kernel, 2);
  plan.kernels.push_back(edited([](CudaKernel &code) { code.ptx += "\n"; }));
  plan.launches[1].kernel = 1;
  device().compileAhead(plan);
  EXPECT_EQ(calls, "cc");
  EXPECT_THAT(valuesOf(Loaded(device(), plan)({filled(1)})), Each(4));
  EXPECT_EQ(calls, "cc");
}

TEST_F(Cuda, TheGraphHasOnlyTheRealDependences) {
  api.cuGraphAddKernelNode_v2 = [](auto node, auto graph, auto after,
                                   size_t count, auto parameters) {
    calls += std::to_string(count);
    return real().cuGraphAddKernelNode_v2(node, graph, after, count,
                                          parameters);
  };
  Plan plan = emptyPlan(kernel);
  plan.arenaBytes = 3 * kSlot;
  Operand x = at(Space::Input, 0), a = at(Space::Arena, 0),
          b = at(Space::Arena, kSlot), c = at(Space::Arena, 2 * kSlot);
  plan.launches = {{0, {x, x, a}},
                   {0, {x, x, b}},
                   {0, {a, b, c}},
                   // It overwrites what the one before reads.
                   {0, {x, x, a}},
                   {0, {a, c, at(Space::Result, 0)}}};
  EXPECT_THAT(valuesOf(Loaded(device(), plan)({filled(1)})), Each(6));
  EXPECT_EQ(calls, "00212");
}

TEST_F(Cuda, RunsOnTheCallersStreamAtNewAddressesWithoutWaiting) {
  record<&Api::cuGraphInstantiateWithFlags, 'i'>(api);
  record<&Api::cuGraphExecKernelNodeSetParams_v2, 'u'>(api);
  record<&Api::cuGraphLaunch, 'l'>(api);
  record<&Api::cuStreamSynchronize, 'W'>(api);
  record<&Api::cuEventSynchronize, 'W'>(api);
  record<&Api::cuMemAlloc_v2, 'A'>(api);
  load(chain(kernel, 3));
  uint64_t a = upload(filled(1)), b = upload(filled(0)), c = upload(filled(0)),
           d = upload(filled(0));
  calls.clear();
  for (auto [from, to] : {std::pair{a, b}, {a, b}, {b, c}, {b, d}, {d, a}})
    EXPECT_EQ(enqueue(from, to), "");
  // Only the first and the last launch touch the caller's memory.
  EXPECT_EQ(calls, "il"
                   "l"
                   "uul"
                   "ul"
                   "uul");
  EXPECT_THAT(read(b), Each(8));
  EXPECT_THAT(read(c), Each(64));
  EXPECT_THAT(read(a), Each(512));

  cuda::Context current = nullptr;
  driver("cuCtxGetCurrent", &current);
  EXPECT_EQ(current, nullptr);
}

TEST_F(Cuda, RunsOnTwoStreamsTakeTurnsWithTheArena) {
  load(chain(kernel, 3));
  uint64_t a = upload(filled(1)), b = upload(filled(0)), c = upload(filled(0));
  ASSERT_EQ(enqueue(a, b), "");
  auto first = std::exchange(
      caller,
      must(cuda::Connection::open(must(cuda::Card::choose(api, "cuda")))));
  ASSERT_EQ(enqueue(b, c), "");
  EXPECT_THAT(read(c), Each(64));
}

TEST_F(Cuda, JoinsTheCallersCapture) {
  load(chain(kernel, 3));
  uint64_t a = upload(filled(1)), b = upload(filled(0)), c = upload(filled(0));
  cuda::Graph graph = nullptr;
  cuda::GraphExec replay = nullptr;
  auto inContext = [&](auto body) {
    EXPECT_EQ(
        errorOf(caller->call("test", [&] { return body(), Code::Success; })),
        "");
  };
  inContext([&] {
    driver("cuStreamBeginCapture_v2", caller->stream, /*global*/ 0);
    EXPECT_EQ(enqueue(a, b), "");
    EXPECT_EQ(enqueue(b, c), "");
    EXPECT_EQ(enqueue(c, a), "");
    driver("cuStreamEndCapture", caller->stream, &graph);
    driver("cuGraphInstantiateWithFlags", &replay, graph, 0ULL);
  });
  EXPECT_THAT(read(b), Each(0));

  // A run of its own, at other addresses, leaves the captured ones alone.
  uint64_t other = upload(filled(0));
  EXPECT_EQ(enqueue(upload(filled(3)), other), "");
  inContext([&] {
    driver("cuGraphLaunch", replay, caller->stream);
    driver("cuGraphLaunch", replay, caller->stream);
  });
  EXPECT_THAT(read(other), Each(24));
  EXPECT_THAT(read(a), Each(512 * 512));
  inContext([&] {
    driver("cuGraphExecDestroy", replay);
    driver("cuGraphDestroy", graph);
  });
}

TEST_F(Cuda, WrongAddressesAreRefused) {
  CudaProgram &loaded = load(chain(kernel, 1));
  uint64_t a = upload(filled(1)), b = upload(filled(0));
  EXPECT_EQ(errorOf(loaded.enqueue(nullptr, {}, {&b, 1})),
            "the call has 0 inputs, and should have 1");
  EXPECT_EQ(enqueue(0, b), "input 0 is null");
  EXPECT_EQ(enqueue(a, b + 4),
            "result 0 does not start at a multiple of 16 bytes");
  EXPECT_EQ(enqueue(a, a + 16), "result 0 overlaps another buffer of the call");
}

/// Copies the 4 x 8 floats at row 1 and column 8 of its tensor map.
constexpr const char *kFetchBox = R"(
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 tile[];
.visible .entry fetch(.param .u64 from, .param .u64 to, .param .align 128 .b8 map[128]) {
  .reg .pred %p<2>;
  .reg .b32 %r<6>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %tid.x;
  mov.u32 %r1, tile;
  add.s32 %r2, %r1, 128;
  setp.ne.u32 %p0, %r0, 0;
  @%p0 bra started;
  mbarrier.init.shared::cta.b64 [%r2], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared::cta.b64 _, [%r2], 128;
  mov.b64 %rd0, map;
  cvta.param.u64 %rd0, %rd0;
  mov.u32 %r3, 8;
  mov.u32 %r4, 1;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r1], [%rd0, {%r3, %r4}], [%r2];
started:
  bar.sync 0;
waiting:
  mbarrier.try_wait.parity.shared::cta.b64 %p1, [%r2], 0;
  @!%p1 bra waiting;
  mad.lo.s32 %r1, %r0, 4, %r1;
  ld.shared.b32 %r5, [%r1];
  ld.param.u64 %rd1, [to];
  mad.wide.u32 %rd1, %r0, 4, %rd1;
  st.global.b32 [%rd1], %r5;
  ret;
}
)";

TEST_F(Cuda, TensorMapsFollowTheirOperands) {
  if (caller->description.major != 9)
    GTEST_SKIP() << "only Hopper has the kernel's instructions";
  record<&Api::cuTensorMapEncodeTiled, 'e'>(api);
  TensorType from{ElementType::F32, {6, 16}}, to{ElementType::F32, {4, 8}};
  // The map skips the first row, and ends before the box does.
  TensorMap map{.offset = 64,
                .elementBytes = 4,
                .sizes = {16, 4},
                .strides = {64},
                .box = {8, 4}};
  load({.inputs = {from},
        .results = {to},
        .kernels = {{"fetch", std::make_shared<CudaKernel>(CudaKernel{
                                  kFetchBox, {1, 1, 1}, 32, 136, {map}})}},
        .launches = {{0,
                      {{Space::Input, 0, from.bytes()},
                       {Space::Result, 0, to.bytes()}}}}});
  uint64_t result = upload(tensorOf(to, {-1}));
  for (int first : {0, 1000}) {
    Tensor ramp = tensorOf(from, {0});
    for (int i = 0; i < ramp.numElements(); ++i)
      ramp.setFloat(i, first + i);
    uint64_t input = upload(ramp);
    ASSERT_EQ(enqueue(input, result), "");
    ASSERT_EQ(enqueue(input, result), "");
    std::vector<double> box = read(result, to);
    EXPECT_THAT((std::array{box[0], box[23], box[24]}),
                ElementsAre(first + 40, first + 79, 0));
  }
  EXPECT_EQ(calls, "ee");
}

TEST_F(Cuda, TimedRunsStartFromAFlushedCache) {
  api.cuMemsetD8Async = [](Address address, auto value, size_t bytes,
                           auto stream) {
    calls +=
        bytes > static_cast<size_t>(must(describeCudaDevice("cuda")).l2Bytes)
            ? "F"
            : "";
    return real().cuMemsetD8Async(address, value, bytes, stream);
  };
  record<&Api::cuEventRecord, 'e'>(api);
  record<&Api::cuGraphLaunch, 'l'>(api);
  record<&Api::cuGraphAddEventRecordNode, 'n'>(api);
  CudaProgram &loaded = load(chain(kernel, 2));
  Buffers inputs = {must(device().upload(filled(1)))};
  Buffers results = {must(device().allocate(vectorType()))};
  EXPECT_GT(must(loaded.timeColdRun(inputs, results)), 0);
  EXPECT_EQ(std::exchange(calls, ""), "Fele");
  EXPECT_THAT(valuesOf(must(results[0]->download())), Each(4));
  std::array<double, 2> seconds = {};
  EXPECT_TRUE(loaded.run(inputs, results, seconds));
  EXPECT_EQ(calls, "nnnFle");
}

TEST_F(Cuda, WhatDoesNotFitIsAnErrorWithItsSize) {
  EXPECT_EQ(errorOf(device().allocate({ElementType::I8, {int64_t{1} << 40}})),
            "cannot allocate a tensor of 1099511627776 bytes: the device is "
            "out of memory");
  EXPECT_THAT(valuesOf(Loaded(device(), chain(kernel, 1))({filled(1)})),
              Each(2));
}

TEST_F(Cuda, AForkedChildIsToldAndTheParentGoesOn) {
  Loaded loaded(device(), chain(kernel, 1));
  Buffers inputs = {must(device().upload(filled(1)))};
  Buffers results = {must(device().allocate(vectorType()))};
  ASSERT_TRUE(loaded.program->run(inputs, results));
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool isTold = true;
    for (const std::string &error :
         {errorOf(loaded.program->run(inputs, results)),
          errorOf(results[0]->download()), errorOf(device().load(loaded.plan)),
          errorOf(openDevice("cuda"))})
      isTold &= error.ends_with(cuda::kInherited);
    loaded.program.reset();
    inputs = results = {};
    opened.reset();
    _exit(isTold ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(valuesOf(loaded({filled(2)})), Each(4));
}

} // namespace
} // namespace luminal::runtime::testing
