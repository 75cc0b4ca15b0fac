# Helpers shared by every layer's CMakeLists.txt.

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      CCACHE_PCH_EXTSUM=1 ${CCACHE})
  # So that checkouts and the wheel share objects, no absolute path may be in
  # their key. The precompiled header holds some, and so does the `-include`
  # that CMake adds. What it was made of is among each object's dependencies.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
    file(CONFIGURE OUTPUT CMakeFiles/LuminalPrecompiled.dir/cmake_pch.hxx.pch.sum
         CONTENT "${LLVM_VERSION}")
  endif()
endif()

# What a target needs to compile against MLIR. The runtime does without.
add_library(LuminalMLIR INTERFACE)
target_include_directories(LuminalMLIR SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS}>")
target_link_libraries(LuminalMLIR INTERFACE MLIR LLVM)
target_compile_options(LuminalMLIR INTERFACE
  "$<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>>")

# Parsing MLIR's headers takes most of a file's compile time, so it is done once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(LuminalPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(LuminalPrecompiled PRIVATE LuminalMLIR)
target_precompile_headers(LuminalPrecompiled PRIVATE
  <llvm/ADT/MapVector.h> <llvm/ADT/SetVector.h> <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h> <llvm/Support/JSON.h>
  <mlir/Bytecode/BytecodeOpInterface.h> <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h> <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h> <mlir/IR/IRMapping.h> <mlir/IR/IntegerSet.h>
  <mlir/IR/Matchers.h> <mlir/IR/PatternMatch.h> <mlir/IR/RegionKindInterface.h>
  <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h> <chrono> <map> <random> <set>)

# Makes `name` compile against MLIR, after the generated headers.
function(luminal_use_mlir name)
  target_link_libraries(${name} PUBLIC LuminalMLIR)
  target_precompile_headers(${name} REUSE_FROM LuminalPrecompiled)
  # Executables default to -fPIE, which cannot share a header built with -fPIC.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  add_dependencies(${name} LuminalGenerated)
endfunction()

# luminal_library(NAME [LAYER...]): the sources under the current folder.
function(luminal_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources} ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  luminal_use_mlir(${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# luminal_tool(NAME [LIBRARY...]): a program of the sources in the current folder.
function(luminal_tool name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  luminal_use_mlir(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# luminal_tablegen(SOURCE.td OUTPUT FLAG...): one generated file.
add_custom_target(LuminalGenerated)
function(luminal_tablegen source output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT ${path}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} ${includes}
            -I${PROJECT_SOURCE_DIR}/include --write-if-changed -d ${path}.d
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${path}
    DEPENDS ${source} DEPFILE ${path}.d)
  string(MAKE_C_IDENTIFIER "Generate_${output}" target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(LuminalGenerated ${target})
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
endfunction()

# luminal_layers(VARIABLE): the static libraries of lib/, from the lowest.
function(luminal_layers variable)
  get_directory_property(folders DIRECTORY ${PROJECT_SOURCE_DIR}/lib SUBDIRECTORIES)
  set(layers)
  foreach(folder IN LISTS folders)
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(type STREQUAL STATIC_LIBRARY)
        list(APPEND layers ${target})
      endif()
    endforeach()
  endforeach()
  set(${variable} ${layers} PARENT_SCOPE)
endfunction()
