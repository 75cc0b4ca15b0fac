#include "Runtime/AddReversed.h"

#include "Luminal/Runtime/Plugin.h"

#include <cstdio>

namespace luminal::runtime::testing {
namespace {

using Source = Constant::Source;
using Space = Operand::Space;

constexpr uint32_t kThreads = 128;
static_assert(kSize == 1001, "the assembly has the size and the threads");

constexpr const char *kAssembly = R"(
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "add_reversed" %id %a %b %result
OpExecutionMode %main LocalSize 128 1 1
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %floats ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %a DescriptorSet 0
OpDecorate %a Binding 0
OpDecorate %a NonWritable
OpDecorate %b DescriptorSet 0
OpDecorate %b Binding 1
OpDecorate %b NonWritable
OpDecorate %result DescriptorSet 0
OpDecorate %result Binding 2
%void = OpTypeVoid
%signature = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%uint3 = OpTypeVector %uint 3
%float = OpTypeFloat 32
%floats = OpTypeRuntimeArray %float
%block = OpTypeStruct %floats
%toUint3 = OpTypePointer Input %uint3
%toBlock = OpTypePointer StorageBuffer %block
%toFloat = OpTypePointer StorageBuffer %float
%zero = OpConstant %uint 0
%last = OpConstant %uint 1000
%id = OpVariable %toUint3 Input
%a = OpVariable %toBlock StorageBuffer
%b = OpVariable %toBlock StorageBuffer
%result = OpVariable %toBlock StorageBuffer
%main = OpFunction %void None %signature
%entry = OpLabel
  %ids = OpLoad %uint3 %id
  %i = OpCompositeExtract %uint %ids 0
  %inside = OpULessThanEqual %bool %i %last
  OpSelectionMerge %done None
  OpBranchConditional %inside %body %done
%body = OpLabel
  %j = OpISub %uint %last %i
  %ai = OpAccessChain %toFloat %a %zero %i
  %bj = OpAccessChain %toFloat %b %zero %j
  %ri = OpAccessChain %toFloat %result %zero %i
  %x = OpLoad %float %ai
  %y = OpLoad %float %bj
  %sum = OpFAdd %float %x %y
  OpStore %ri %sum
  OpBranch %done
%done = OpLabel
  OpReturn
OpFunctionEnd
)";

constexpr const char *kPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry add_reversed(.param .u64 a, .param .u64 b, .param .u64 result) {
  .reg .pred %p<1>;
  .reg .b32 %r<6>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %tid.x;
  mad.lo.s32 %r0, %r0, 128, %r1;
  setp.gt.u32 %p0, %r0, 1000;
  @%p0 bra done;
  sub.s32 %r1, 1000, %r0;
  ld.param.u64 %rd0, [a];
  ld.param.u64 %rd1, [b];
  ld.param.u64 %rd2, [result];
  mad.wide.u32 %rd0, %r0, 4, %rd0;
  mad.wide.u32 %rd1, %r1, 4, %rd1;
  mad.wide.u32 %rd2, %r0, 4, %rd2;
  ld.global.f32 %r2, [%rd0];
  ld.global.f32 %r3, [%rd1];
  add.rn.f32 %r4, %r2, %r3;
  st.global.f32 [%rd2], %r4;
done:
  ret;
}
)";

std::vector<uint32_t> assemble() {
  std::string command =
      std::string("spirv-as --target-env vulkan1.2 -o - - <<'END'") +
      kAssembly + "END";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  FILE *output = popen(command.c_str(), "r");
  std::vector<uint32_t> words(1024);
  words.resize(fread(words.data(), sizeof(uint32_t), words.size(), output));
  EXPECT_EQ(pclose(output), 0);
  return words;
}

} // namespace

Kernel addReversedOnCpu() {
  return cpuKernel(
      [](void *const *operands, void *, int64_t begin, int64_t end) {
        auto *a = static_cast<float *>(operands[0]);
        auto *b = static_cast<float *>(operands[1]);
        for (int64_t i = begin; i < end; ++i)
          static_cast<float *>(operands[2])[i] = a[i] + b[kSize - 1 - i];
      },
      kSize, 16);
}

Kernel addReversedOnVulkan(uint32_t subgroupSize) {
  static const std::vector<uint32_t> words = assemble();
  uint32_t groups = (kSize + kThreads - 1) / kThreads;
  return {"add_reversed", std::make_shared<SpirvKernel>(SpirvKernel{
                              words, {groups, 1, 1}, kThreads, subgroupSize})};
}

Kernel addReversedOnCuda(size_t operands) {
  std::string ptx = kPtx;
  for (size_t i = 3; i < operands; ++i)
    ptx.insert(ptx.find(") {"), ", .param .u64 unused" + std::to_string(i));
  uint32_t groups = (kSize + kThreads - 1) / kThreads;
  return {"add_reversed", std::make_shared<CudaKernel>(
                              CudaKernel{ptx, {groups, 1, 1}, kThreads})};
}

Kernel addReversedOnPlugin() {
  auto numbered = [](LuminalOp op, LuminalElement element, int64_t number) {
    return LuminalInstruction{op, element, 0, 0, 0, {number}};
  };
  return {"add_reversed",
          std::make_shared<PluginKernel>(PluginKernel{{
              /*0*/ numbered(LuminalOpOperand, LuminalF32, 0),
              /*1*/ numbered(LuminalOpOperand, LuminalF32, 1),
              /*2*/ numbered(LuminalOpOperand, LuminalF32, 2),
              /*3*/ numbered(LuminalOpConstant, LuminalI64, 0),
              /*4*/ numbered(LuminalOpConstant, LuminalI64, kSize),
              /*5*/ numbered(LuminalOpConstant, LuminalI64, -1),
              /*6*/ {LuminalOpAdd, LuminalI64, 4, 5},
              /*7*/ {LuminalOpLoop, LuminalI64, 3, 4, 0, {LuminalCores}},
              /*8*/ {LuminalOpMul, LuminalI64, 7, 5},
              /*9*/ {LuminalOpAdd, LuminalI64, 6, 8},
              /*10*/ {LuminalOpLoad, LuminalF32, 0, 7},
              /*11*/ {LuminalOpLoad, LuminalF32, 1, 9},
              /*12*/ {LuminalOpAdd, LuminalF32, 10, 11},
              /*13*/ {LuminalOpStore, LuminalF32, 2, 7, 12},
              /*14*/ {LuminalOpEnd, LuminalI64, 7},
          }})};
}

Plan emptyPlan(const Kernel &kernel) {
  return {
      .inputs = {vectorType()}, .results = {vectorType()}, .kernels = {kernel}};
}

Plan chain(const Kernel &kernel, size_t count) {
  Plan plan = emptyPlan(kernel);
  plan.arenaBytes = 2 * kSlot;
  Operand from = at(Space::Input, 0);
  for (size_t i = 1; i <= count; ++i) {
    Operand to =
        i == count ? at(Space::Result, 0) : at(Space::Arena, i % 2 * kSlot);
    plan.launches.push_back({0, {from, from, to}});
    from = to;
  }
  return plan;
}

Plan withConstants(const Kernel &kernel, const Tensor &value) {
  Plan plan = emptyPlan(kernel);
  plan.constants = {{Source::Value, vectorType(), value},
                    {Source::Parameter, vectorType()},
                    {Source::Computed, vectorType()}};
  plan.loadLaunches = {{0,
                        {at(Space::Constant, 0), at(Space::Constant, 1),
                         at(Space::Constant, 2)}}};
  plan.launches = {
      {0, {at(Space::Input, 0), at(Space::Constant, 2), at(Space::Result, 0)}}};
  return plan;
}

} // namespace luminal::runtime::testing
