# It sees only the public headers, and links none of Luminal's libraries: the
# tool that loads it has them.
luminal_tablegen(Passes.td Autodiff/Passes.h.inc -gen-pass-decls -name Autodiff)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(LuminalAutodiff MODULE ${sources})
luminal_use_mlir(LuminalAutodiff)
target_include_directories(LuminalAutodiff SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(LuminalAutodiff PROPERTIES PREFIX "" DEFINE_SYMBOL "")
target_link_options(LuminalAutodiff PRIVATE
  "$<IF:$<PLATFORM_ID:Darwin>,SHELL:-undefined dynamic_lookup,LINKER:-z$<COMMA>now>")
