# Measures the machine that builds it, so it is built for that machine alone.
add_executable(luminal-machine-limits EXCLUDE_FROM_ALL MachineLimits.cpp)
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native LUMINAL_HAS_MARCH_NATIVE)
target_compile_options(luminal-machine-limits PRIVATE -O3 -ffp-contract=fast
  $<IF:$<BOOL:${LUMINAL_HAS_MARCH_NATIVE}>,-march=native,-mcpu=native>)
# For Intel's processors, compilers split vectors of 512 bits unless told not to.
check_cxx_compiler_flag(-mprefer-vector-width=512 LUMINAL_HAS_VECTOR_WIDTH)
if(LUMINAL_HAS_VECTOR_WIDTH)
  target_compile_options(luminal-machine-limits PRIVATE -mprefer-vector-width=512)
endif()
target_link_libraries(luminal-machine-limits PRIVATE Threads::Threads)

# For gpu_cost_model.py. It varies constants that are private to the model.
add_executable(luminal-price-kernels PriceKernels.cpp)
luminal_use_mlir(luminal-price-kernels)
target_include_directories(luminal-price-kernels PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(luminal-price-kernels PRIVATE LuminalTransforms)
