cmake_minimum_required(VERSION 3.25)

# pip takes no preset, so the wheel makes the default one's choices here.
if(SKBUILD AND NOT DEFINED ENV{CXX} AND NOT CMAKE_CXX_COMPILER)
  find_program(LUMINAL_CLANG clang++-22)
  if(LUMINAL_CLANG)
    set(CMAKE_C_COMPILER clang-22)
    set(CMAKE_CXX_COMPILER clang++-22)
    foreach(kind EXE MODULE SHARED)
      set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
    endforeach()
  endif()
endif()

project(Luminal VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(MLIR CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "Luminal needs MLIR 22. On Debian and Ubuntu, run `utils/install.sh build`; elsewhere set MLIR_DIR.")
elseif(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Luminal needs MLIR 22, and MLIR_DIR holds ${LLVM_VERSION}")
endif()
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)
# libstdc++ 12 warns of a deprecated function in its own std::stable_sort.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_FLAGS -Werror=deprecated-declarations)
check_cxx_source_compiles("#include <algorithm>
  int main() { int a[2] = {}; std::stable_sort(a, a + 2); }" QUIET_STABLE_SORT)
unset(CMAKE_REQUIRED_FLAGS)
if(NOT QUIET_STABLE_SORT)
  add_compile_options(-Wno-deprecated-declarations)
endif()
include_directories(include ${PROJECT_BINARY_DIR}/include)
include(cmake/Luminal.cmake)

add_subdirectory(include/Luminal)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(plugins/autodiff)
add_subdirectory(python)
if(NOT SKBUILD)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
  add_subdirectory(test)
endif()
include(cmake/Install.cmake)
include(cmake/Wheel.cmake)

# For utils/generate_references.py: the generator, then its include folders.
file(WRITE ${PROJECT_BINARY_DIR}/tablegen-command.txt
     "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen;${MLIR_INCLUDE_DIRS}")
