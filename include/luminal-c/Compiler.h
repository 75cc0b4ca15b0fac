// Luminal for compilers that use MLIR's C API: the dialect, the passes, and
// compiling to the programs of Runtime.h. Link with Luminal::CAPI, which has
// the runtime's functions too. See docs/deployment.md.

#ifndef LUMINAL_C_COMPILER_H
#define LUMINAL_C_COMPILER_H

#include "luminal-c/Runtime.h"
#include "mlir-c/IR.h"

// NOLINTBEGIN(modernize-use-using,readability-identifier-naming): this is C.

#ifdef __cplusplus
extern "C" {
#endif
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Luminal, luminal);
#ifdef __cplusplus
}
#endif

/// Adds the `luminal` dialect, and those that its passes read.
LUMINAL_C_API void luminalRegisterDialects(MlirDialectRegistry registry);
/// Registers every pass and pipeline by name, for `mlirParsePassPipeline`. It
/// may be called many times.
LUMINAL_C_API void luminalRegisterPasses(void);

/// An option of the runner, spelled as in Python: `{"cache_dir", "/tmp/c"}`.
typedef struct LuminalOption {
  const char *name, *value;
} LuminalOption;

/// Searches, compiles and loads one function of MLIR text or bytecode. Messages
/// call it `name`. If no device here runs the target's code, the program can
/// only be saved. Warnings are in its metadata, under `warnings`.
LUMINAL_C_API LuminalError *luminalCompileSource(MlirStringRef source,
                                                 MlirStringRef name,
                                                 intptr_t numOptions,
                                                 const LuminalOption *options,
                                                 LuminalProgram **program);

/// The same for a module of any context. It is not changed, and the program
/// does not refer to it.
LUMINAL_C_API LuminalError *luminalCompileModule(MlirModule module,
                                                 intptr_t numOptions,
                                                 const LuminalOption *options,
                                                 LuminalProgram **program);

// NOLINTEND(modernize-use-using,readability-identifier-naming)

#endif
