# Writes to OUTPUT a linker script by which a library exports each symbol of
# Luminal, MLIR and LLVM that OBJECTS need. The inline variables that they define
# count too, so that each exists once.
execute_process(COMMAND ${NM} --extern-only --portability ${OBJECTS}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n_Z[A-Za-z0-9_]*(4mlir|4llvm|7luminal)[A-Za-z0-9_]* [UVu]" symbols "\n${listing}")
list(TRANSFORM symbols REPLACE "\n(.*) ." "\\1")
list(REMOVE_DUPLICATES symbols)
list(JOIN symbols "\n" needed)
list(JOIN symbols ";\n" exported)
file(WRITE ${OUTPUT} "EXTERN(${needed})\nVERSION { LUMINAL { global: ${exported}; local: *; }; }\n")
