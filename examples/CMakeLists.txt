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
