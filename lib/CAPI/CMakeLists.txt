# The runtime alone, for deployment. It exports only luminal-c/Runtime.h.
add_library(LuminalCRuntime SHARED Runtime.cpp)
target_link_libraries(LuminalCRuntime PRIVATE LuminalRuntime)
set_target_properties(LuminalCRuntime PROPERTIES OUTPUT_NAME luminal-runtime SOVERSION 1)
if(APPLE)
  target_link_options(LuminalCRuntime PRIVATE "LINKER:-exported_symbol,_luminal*")
else()
  set(script ${CMAKE_CURRENT_BINARY_DIR}/Exports.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: luminal*; local: *; };\n")
  # The runtime has handlers for fork, which must outlive a dlclose.
  target_link_options(LuminalCRuntime PRIVATE LINKER:--version-script=${script}
                      LINKER:-z,defs,-z,nodelete)
endif()

# The compiler, and the same runtime.
luminal_library(LuminalCAPI LuminalSession)
