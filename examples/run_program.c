// Loads a program file and runs it once, without LLVM. See docs/deployment.md.
//
// usage: run_program PROGRAM [INPUT... [RESULT...]]
//
// Each input and result is a file of raw elements. Inputs that are left out are
// zeros, and the first elements of results that are left out are printed.

#include "luminal-c/Runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void check(LuminalError *error) {
  if (!error)
    return;
  fprintf(stderr, "error: %s\n", luminalErrorGetMessage(error));
  luminalErrorDestroy(error);
  exit(1);
}

static void *zeros(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory) {
    fprintf(stderr, "error: out of memory\n");
    exit(1);
  }
  return memory;
}

static void readFile(const char *path, const LuminalTensorInfo *info,
                     void *data) {
  FILE *file = fopen(path, "rb");
  if (!file || fread(data, 1, info->bytes + 1, file) != info->bytes) {
    fprintf(stderr, "error: '%s' must be a file of %zu bytes, for %s\n", path,
            info->bytes, info->type);
    exit(1);
  }
  fclose(file);
}

static void writeFile(const char *path, LuminalResult result) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(result.data, 1, result.bytes, file) != result.bytes ||
      fclose(file) != 0) {
    fprintf(stderr, "error: cannot write '%s'\n", path);
    exit(1);
  }
}

static void print(const LuminalTensorInfo *info, const float *values) {
  size_t count = info->element == LuminalF32 ? info->bytes / sizeof(float) : 0;
  printf("%s", info->type);
  for (size_t i = 0; i < count && i < 8; ++i)
    printf(" %g", values[i]);
  printf(count > 8 ? " ...\n" : "\n");
}

static double milliseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: run_program PROGRAM [INPUT... [RESULT...]]\n");
    return 1;
  }
  double start = milliseconds();
  LuminalProgram *program = NULL;
  check(luminalProgramLoad(argv[1], NULL, &program));
  printf("loaded on %s in %.2f ms\n", luminalProgramGetDevice(program),
         milliseconds() - start);

  size_t numInputs = luminalProgramGetNumInputs(program);
  size_t numResults = luminalProgramGetNumResults(program);
  if ((size_t)argc - 2 > numInputs + numResults) {
    fprintf(stderr, "error: the program has only %zu inputs and %zu results\n",
            numInputs, numResults);
    return 1;
  }
  char **path = argv + 2;
  LuminalInput *inputs = zeros(numInputs, sizeof(LuminalInput));
  for (size_t i = 0; i < numInputs; ++i) {
    const LuminalTensorInfo *info = luminalProgramGetInput(program, i);
    void *data = zeros(info->bytes, 1);
    if (*path)
      readFile(*path++, info, data);
    inputs[i] = (LuminalInput){data, info->bytes};
  }
  LuminalResult *results = zeros(numResults, sizeof(LuminalResult));
  for (size_t i = 0; i < numResults; ++i) {
    size_t bytes = luminalProgramGetResult(program, i)->bytes;
    results[i] = (LuminalResult){zeros(bytes, 1), bytes};
  }

  check(luminalProgramRun(program, inputs, numInputs, results, numResults));

  for (size_t i = 0; i < numResults; ++i) {
    if (*path)
      writeFile(*path++, results[i]);
    else
      print(luminalProgramGetResult(program, i), results[i].data);
    free(results[i].data);
  }
  for (size_t i = 0; i < numInputs; ++i)
    free((void *)inputs[i].data);
  free(inputs);
  free(results);
  luminalProgramDestroy(program);
  return 0;
}
