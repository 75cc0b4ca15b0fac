// Loads and runs program files, without LLVM. Link with -lluminal-runtime. See
// docs/deployment.md.
//
// A function that can fail gives null, or an error that the caller destroys.
// Any thread may call any function; the runs of one program take turns.

#ifndef LUMINAL_C_RUNTIME_H
#define LUMINAL_C_RUNTIME_H

#include "luminal-c/Support.h"

// NOLINTBEGIN(modernize-use-using,modernize-redundant-void-arg): this is C.

/// Rises with each change that breaks a compiled caller, and is part of the
/// library's file name. New functions do not change it.
#define LUMINAL_RUNTIME_ABI_VERSION 1
LUMINAL_C_API uint32_t luminalGetAbiVersion(void);
/// The newest format of program files that this library reads.
LUMINAL_C_API uint32_t luminalGetFileVersion(void);

typedef struct LuminalError LuminalError;
/// It names the cause, and lasts as long as the error.
LUMINAL_C_API const char *luminalErrorGetMessage(const LuminalError *error);
/// This and `luminalProgramDestroy` take null too.
LUMINAL_C_API void luminalErrorDestroy(LuminalError *error);

/// Adds the device of a library that follows luminal-c/Device.h.
LUMINAL_C_API LuminalError *luminalLoadDevicePlugin(const char *path);

typedef struct LuminalProgram LuminalProgram;

/// Zero is the default of each member.
typedef struct LuminalLoadOptions {
  /// Such as `cuda:1`. If null, the first of the kind that the file is for.
  const char *device;
  /// If 0, as many as the process has CPUs, which is also the most.
  int64_t threads;
  /// Skips the checksums of the weights, which take one pass over the file.
  bool trustsWeights;
} LuminalLoadOptions;

/// `options` may be null. The file stays mapped, so until the program is
/// destroyed it may be removed or replaced by a rename, but not overwritten.
LUMINAL_C_API LuminalError *
luminalProgramLoad(const char *path, const LuminalLoadOptions *options,
                   LuminalProgram **program);
/// Replaces `path` whole or not at all.
LUMINAL_C_API LuminalError *luminalProgramSave(LuminalProgram *program,
                                               const char *path);
LUMINAL_C_API void luminalProgramDestroy(LuminalProgram *program);

/// A dense row-major tensor.
typedef struct LuminalTensorInfo {
  /// It may be empty.
  const char *name;
  /// As the runner writes it: `2x3xf32`.
  const char *type;
  LuminalElement element;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} LuminalTensorInfo;

// What these give lasts as long as the program.

LUMINAL_C_API size_t luminalProgramGetNumInputs(const LuminalProgram *program);
LUMINAL_C_API size_t luminalProgramGetNumResults(const LuminalProgram *program);
/// Null if there is none at that position.
LUMINAL_C_API const LuminalTensorInfo *
luminalProgramGetInput(const LuminalProgram *program, size_t position);
LUMINAL_C_API const LuminalTensorInfo *
luminalProgramGetResult(const LuminalProgram *program, size_t position);
/// Null if the program only compiles for a device that is not here.
LUMINAL_C_API const char *
luminalProgramGetDevice(const LuminalProgram *program);
/// The bytes that were saved under `key`, followed by a zero, or null. `report`
/// is the compiler's report. Unless null, `size` gets their number.
LUMINAL_C_API const char *
luminalProgramGetMetadata(const LuminalProgram *program, const char *key,
                          size_t *size);

/// The elements of a tensor, aligned to their size. `bytes` must be the
/// tensor's.
typedef struct LuminalInput {
  const void *data;
  size_t bytes;
} LuminalInput;
typedef struct LuminalResult {
  void *data;
  size_t bytes;
} LuminalResult;

/// Runs once on memory of the host, and returns when the results are written. A
/// result may overlap nothing else of the call. On a CPU nothing is copied.
LUMINAL_C_API LuminalError *luminalProgramRun(LuminalProgram *program,
                                              const LuminalInput *inputs,
                                              size_t numInputs,
                                              const LuminalResult *results,
                                              size_t numResults);

/// On a CUDA device: puts one run on `stream`, a `cudaStream_t`, and returns
/// without waiting. The tensors lie in the device's memory, in its primary
/// context, each at a multiple of 16 bytes.
LUMINAL_C_API LuminalError *
luminalProgramEnqueue(LuminalProgram *program, void *stream,
                      const LuminalInput *inputs, size_t numInputs,
                      const LuminalResult *results, size_t numResults);

// NOLINTEND(modernize-use-using,modernize-redundant-void-arg)

#endif
