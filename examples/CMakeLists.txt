# A plugin links none of Luminal's libraries: the tool that loads it has them.
add_library(HoistMonotone MODULE HoistMonotone.cpp)
luminal_use_mlir(HoistMonotone)
set_target_properties(HoistMonotone PROPERTIES PREFIX "" DEFINE_SYMBOL "")
# A symbol that the tool lacks is then an error at load, and no crash later.
target_link_options(HoistMonotone PRIVATE
  "$<IF:$<PLATFORM_ID:Darwin>,SHELL:-undefined dynamic_lookup,LINKER:-z$<COMMA>now>")

# A device needs only luminal-c/Device.h.
add_library(ToyDevice MODULE ToyDevice.c)
target_link_libraries(ToyDevice PRIVATE m)
set_target_properties(ToyDevice PROPERTIES PREFIX "" DEFINE_SYMBOL "")

add_executable(run_program run_program.c)
target_link_libraries(run_program PRIVATE LuminalCRuntime)

# The archive alone: as a target it would bring a second copy of MLIR's core.
if(TARGET MLIRCAPIIR)
  add_executable(compile_module compile_module.c)
  target_link_libraries(compile_module PRIVATE $<TARGET_FILE:MLIRCAPIIR> LuminalCAPI)
endif()

# The tests build nn-opt against the installed package. This is for clang-tidy.
luminal_tablegen(nn-opt/NnOps.td nn-opt/NnDialect.h.inc -gen-dialect-decls)
luminal_tablegen(nn-opt/NnOps.td nn-opt/NnDialect.cpp.inc -gen-dialect-defs)
luminal_tablegen(nn-opt/NnOps.td nn-opt/NnOps.h.inc -gen-op-decls)
luminal_tablegen(nn-opt/NnOps.td nn-opt/NnOps.cpp.inc -gen-op-defs)
add_library(NnOpt OBJECT EXCLUDE_FROM_ALL nn-opt/nn-opt.cpp)
luminal_use_mlir(NnOpt)
target_include_directories(NnOpt SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/nn-opt)
