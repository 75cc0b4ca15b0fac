luminal_library(LuminalTarget LuminalConversion)

# Cached machine code is keyed by the sources that generated it.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*
     ${PROJECT_SOURCE_DIR}/lib/*.cpp ${PROJECT_SOURCE_DIR}/lib/*.h)
set(output ${CMAKE_CURRENT_BINARY_DIR}/BuildId.cpp)
set(script ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake)
add_custom_command(OUTPUT ${output}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${hashed}" -DSALT=${LLVM_VERSION}
          -DOUTPUT=${output} -P ${script}
  DEPENDS ${hashed} ${script} COMMENT "Hashing the sources" VERBATIM)
target_sources(LuminalTarget PRIVATE ${output})
set_source_files_properties(${output} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

set_source_files_properties(GpuBackend.cpp PROPERTIES
  COMPILE_DEFINITIONS LUMINAL_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}")

# Without SPIRV-Cross everything works but --emit=msl.
find_package(spirv_cross_c_shared CONFIG QUIET)
if(spirv_cross_c_shared_FOUND)
  target_link_libraries(LuminalTarget PRIVATE spirv-cross-c-shared)
  set_source_files_properties(MetalTranslation.cpp PROPERTIES
    COMPILE_DEFINITIONS LUMINAL_HAS_SPIRV_CROSS SKIP_PRECOMPILE_HEADERS ON)
else()
  message(STATUS "SPIRV-Cross was not found, so --emit=msl will not work")
endif()
