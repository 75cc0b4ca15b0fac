# luminal-runner and luminal-worker as one program that holds what it needs of
# LLVM, for `make cuda-bundle`. It reuses the runner's objects.
find_library(LUMINAL_STATIC_ZLIB libz.a)
find_library(LUMINAL_STATIC_ZSTD libzstd.a)
file(GLOB llvm_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
if(NOT (LINUX AND llvm_archives AND LUMINAL_STATIC_ZLIB AND LUMINAL_STATIC_ZSTD))
  add_custom_target(luminal-bundled
    COMMAND ${CMAKE_COMMAND} -E echo "The bundle needs Linux, and the static libraries of MLIR, LLVM, zlib and zstd"
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

# This build of MetalTranslation.cpp has no SPIRV-Cross, and hides the library's.
add_executable(luminal-bundled EXCLUDE_FROM_ALL luminal-bundled.cpp
  ${PROJECT_SOURCE_DIR}/lib/Target/MetalTranslation.cpp $<TARGET_OBJECTS:luminal-runner>)
target_include_directories(luminal-bundled SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# As files, since their targets would bring the shared MLIR and LLVM.
set(layers Session Pipelines Search Target Conversion Transforms LoopNest EGraph Dialect Runtime)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:Luminal\\0>" OUTPUT_VARIABLE archives)
add_dependencies(luminal-bundled luminal-runner)
set_target_properties(luminal-bundled PROPERTIES LINK_DEPENDS "${archives}")
target_link_libraries(luminal-bundled PRIVATE
  -Wl,--start-group ${archives} ${llvm_archives} -Wl,--end-group
  ${LUMINAL_STATIC_ZLIB} ${LUMINAL_STATIC_ZSTD} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(luminal-bundled PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--wrap=main,--gc-sections,--strip-all)
