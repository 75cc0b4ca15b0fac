// A compiler written against MLIR's C API hands a module to Luminal: it runs a
// pipeline of Luminal's on it, compiles it, and saves the program. See
// docs/deployment.md.
//
// usage: compile_module FILE.mlir PROGRAM [OPTION VALUE]...

#include "luminal-c/Compiler.h"
#include "mlir-c/Pass.h"

#include <stdio.h>

static void printError(MlirStringRef text, void *unused) {
  fwrite(text.data, 1, text.length, stderr);
}

/// Converts the module to the twelve operations, in place. Compiling would do
/// that too, on a copy.
static bool import(MlirContext context, MlirModule module) {
  MlirPassManager passes = mlirPassManagerCreate(context);
  bool isDone = mlirLogicalResultIsSuccess(mlirOpPassManagerAddPipeline(
                    mlirPassManagerGetAsOpPassManager(passes),
                    mlirStringRefCreateFromCString("luminal-import"),
                    printError, NULL)) &&
                mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(
                    passes, mlirModuleGetOperation(module)));
  mlirPassManagerDestroy(passes);
  return isDone;
}

int main(int argc, char **argv) {
  enum { kMostOptions = 16 };
  int numOptions = (argc - 3) / 2;
  if (argc < 3 || argc % 2 == 0 || numOptions > kMostOptions) {
    fprintf(stderr,
            "usage: compile_module FILE.mlir PROGRAM [OPTION VALUE]...\n");
    return 1;
  }
  LuminalOption options[kMostOptions];
  for (int i = 0; i < numOptions; ++i)
    options[i] = (LuminalOption){argv[3 + 2 * i], argv[4 + 2 * i]};

  luminalRegisterPasses();
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  luminalRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__luminal__(), context);
  MlirModule module = mlirModuleCreateParseFromFile(
      context, mlirStringRefCreateFromCString(argv[1]));
  if (mlirModuleIsNull(module) || !import(context, module))
    return 1;

  LuminalProgram *program = NULL;
  LuminalError *error =
      luminalCompileModule(module, numOptions, options, &program);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  if (!error)
    error = luminalProgramSave(program, argv[2]);
  if (error) {
    fprintf(stderr, "error: %s\n", luminalErrorGetMessage(error));
    luminalErrorDestroy(error);
    return 1;
  }
  const char *device = luminalProgramGetDevice(program);
  printf("compiled for %s\n", device ? device : "a device that is not here");
  luminalProgramDestroy(program);
  return 0;
}
