# The wheel's binaries. The objects of the tools and of the Python module are
# linked a second time, against one library that holds all that they need of
# Luminal, MLIR and LLVM. See docs/development.md.

set(archives)
set(missing)
foreach(name z zstd spirv-cross-c spirv-cross-msl spirv-cross-hlsl spirv-cross-cpp
             spirv-cross-reflect spirv-cross-glsl spirv-cross-core)
  if(name MATCHES ^spirv AND NOT LUMINAL_HAS_SPIRV_CROSS)
    continue()
  endif()
  find_library(LUMINAL_ARCHIVE_${name} lib${name}.a)
  list(APPEND archives ${LUMINAL_ARCHIVE_${name}})
  if(NOT LUMINAL_ARCHIVE_${name})
    list(APPEND missing lib${name}.a)
  endif()
endforeach()
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
if(NOT llvm_archives)
  list(APPEND missing "the static libraries of MLIR and LLVM")
endif()
if(NOT TARGET LuminalPython)
  list(APPEND missing "Python's headers and nanobind")
endif()
if(NOT LINUX)
  set(missing Linux)
endif()
if(missing)
  if(SKBUILD)
    list(JOIN missing ", " missing)
    message(FATAL_ERROR "The wheel needs ${missing}. On Debian and Ubuntu, run `utils/install.sh wheel`.")
  endif()
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/wheel/luminal)
set(clients ${LUMINAL_TOOLS} LuminalAutodiff LuminalPython)

# The library exports what its clients name and no more. So the linker can drop
# the rest, and another LLVM in the process meets none of this one.
list(TRANSFORM clients REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
set(exports ${PROJECT_BINARY_DIR}/wheel/exports.ld)
add_custom_command(OUTPUT ${exports}
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${objects}" -DOUTPUT=${exports}
          -P ${CMAKE_CURRENT_LIST_DIR}/Exports.cmake
  DEPENDS ${clients} ${CMAKE_CURRENT_LIST_DIR}/Exports.cmake
  COMMENT "Listing the exports of the wheel's library" VERBATIM)

# Empty initialisers keep LLVM's other targets out of the library.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 AMDGPU NVPTX X86)
set(initializers)
foreach(name IN LISTS unused)
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    string(APPEND initializers "extern \"C\" void LLVMInitialize${name}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT wheel/UnusedTargets.cpp CONTENT "${initializers}")

# As files, since their targets would bring the shared MLIR and LLVM.
luminal_layers(layers)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE ours)
add_library(WheelLibrary SHARED EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/wheel/UnusedTargets.cpp ${exports})
add_dependencies(WheelLibrary ${layers} ${clients})
target_link_libraries(WheelLibrary PRIVATE ${exports}
  -Wl,--start-group ${ours} ${llvm_archives} ${archives} -Wl,--end-group
  Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(WheelLibrary PRIVATE
  LINKER:--gc-sections,--strip-all,--undefined-version,--no-undefined,-Bsymbolic-functions)
set_target_properties(WheelLibrary PROPERTIES OUTPUT_NAME Luminal
  LIBRARY_OUTPUT_DIRECTORY ${package}/lib LINK_DEPENDS "${exports};${ours}" SKIP_BUILD_RPATH ON)

add_custom_target(LuminalWheel)
foreach(client IN LISTS clients)
  set(target wheel-${client})
  if(client STREQUAL LuminalPython)
    add_library(${target} MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${client}>)
    get_target_property(nanobind ${client} LINK_LIBRARIES)
    list(FILTER nanobind INCLUDE REGEX ^nanobind)
    target_link_libraries(${target} PRIVATE ${nanobind})
    get_target_property(suffix ${client} SUFFIX)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX ${suffix}
      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
  elseif(client STREQUAL LuminalAutodiff)
    add_library(${target} MODULE EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${client}>)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${client} PREFIX ""
      LIBRARY_OUTPUT_DIRECTORY ${package}/lib INSTALL_RPATH $ORIGIN)
  else()
    add_executable(${target} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${client}>)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${client}
      RUNTIME_OUTPUT_DIRECTORY ${package}/bin INSTALL_RPATH $ORIGIN/../lib)
  endif()
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON)
  target_link_libraries(${target} PRIVATE WheelLibrary)
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--strip-all)
  add_dependencies(LuminalWheel ${target})
endforeach()

# The C runtime, by the name that the loader asks for: a wheel holds no links.
add_dependencies(LuminalWheel LuminalCRuntime)
install(PROGRAMS $<TARGET_FILE:LuminalCRuntime> DESTINATION luminal/lib COMPONENT Wheel EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/luminal-c DESTINATION luminal/include
        COMPONENT Wheel EXCLUDE_FROM_ALL)
install(DIRECTORY ${package} DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT Wheel EXCLUDE_FROM_ALL)
