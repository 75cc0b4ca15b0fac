# Stands in for NVIDIA's driver; see docs/ptx-simulator.md.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(LuminalPtxSimulator SHARED ${sources})
set_target_properties(LuminalPtxSimulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptx-simulator)
target_link_libraries(LuminalPtxSimulator PRIVATE Threads::Threads)
target_compile_options(LuminalPtxSimulator PRIVATE
  -O2 -ffp-contract=off -fno-math-errno -fno-trapping-math)

# Its loops over 32 lanes need wide vectors and a fused multiply-add to be fast.
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }" HOST_IS_X86_64_V3)
if(HOST_IS_X86_64_V3)
  target_compile_options(LuminalPtxSimulator PRIVATE -march=x86-64-v3)
endif()
