# A project of its own, built against an installed Luminal. See docs/mlir.md.
cmake_minimum_required(VERSION 3.25)
project(NnOpt LANGUAGES C CXX)

# This finds MLIR too.
find_package(Luminal 0.1 REQUIRED)

list(APPEND CMAKE_MODULE_PATH ${LLVM_CMAKE_DIR} ${MLIR_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})

set(LLVM_TARGET_DEFINITIONS NnOps.td)
mlir_tablegen(NnDialect.h.inc -gen-dialect-decls)
mlir_tablegen(NnDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(NnOps.h.inc -gen-op-decls)
mlir_tablegen(NnOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(NnGenerated)

add_executable(nn-opt nn-opt.cpp)
add_dependencies(nn-opt NnGenerated)
target_link_libraries(nn-opt PRIVATE Luminal::Pipelines)
luminal_add_worker(nn-opt)
