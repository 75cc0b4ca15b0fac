// What a library defines to add a device. See docs/plugins.md. It needs no
// other part of Luminal, and no LLVM.

#ifndef LUMINAL_C_DEVICE_H
#define LUMINAL_C_DEVICE_H

#include "luminal-c/Support.h"

// NOLINTBEGIN(modernize-use-using): this is C.

/// Rises with each change to this file that breaks a compiled plugin.
#define LUMINAL_DEVICE_PLUGIN_VERSION 1

/// What an instruction does with its `a`, `b`, `c` and `value`. An index is an
/// `i64` that counts elements, and always lies within its memory. Values of
/// `f16` and `bf16` are only loaded, stored and cast. The numbers never change.
typedef enum LuminalOp {
  // The twelve operations, as docs/reference/ops.md defines them.

  /// Functions of `a`, a float.
  LuminalOpExp2 = 0,
  LuminalOpLog2 = 1,
  LuminalOpSin = 2,
  LuminalOpRecip = 3,
  LuminalOpSqrt = 4,
  /// `a + b`. Integers wrap, and on `i1` this is *or*.
  LuminalOpAdd = 5,
  /// `a * b`. Integers wrap. `a` alone may be an `i1` beside any other type: it
  /// then gives `b` if true, and +0 if false whatever `b` is.
  LuminalOpMul = 6,
  /// The remainder of `a / b`, with the sign of `a`. An integer modulo 0 is
  /// itself.
  LuminalOpMod = 7,
  /// `a < b` as an `i1`, which is false if either is NaN.
  LuminalOpLessThan = 8,
  /// One step of a sum: the element of the tile `a` at index `b` becomes its
  /// sum with `c`.
  LuminalOpSumReduce = 9,
  /// The same for a maximum, which is NaN if either is.
  LuminalOpMaxReduce = 10,
  /// A memory: a tile of `value.integer` unspecified elements, which lives
  /// until the current step of the enclosing loop ends.
  LuminalOpContiguous = 11,

  // Structure.

  /// A memory: the launch's operand at position `value.integer`.
  LuminalOpOperand = 12,
  /// `value.real` for a float, else `value.integer`.
  LuminalOpConstant = 13,
  /// `a` as another type. Floats round to the nearest even, and integers wrap.
  /// A float becomes an integer by truncation, saturating, with NaN as 0.
  /// Anything but zero is a true `i1`.
  LuminalOpCast = 14,
  /// The `i64` `a` divided by `value.integer`, which is positive, rounded down.
  LuminalOpQuotient = 15,
  /// The element of the memory `a` at index `b`.
  LuminalOpLoad = 16,
  /// Sets that element to `c`.
  LuminalOpStore = 17,
  /// Runs all up to its `End` once for each `i64` from `a` to before `b`, which
  /// is then its value. `value.integer` is a `LuminalMapping`.
  LuminalOpLoop = 18,
  /// Closes the loop `a`. Nothing later uses a value from inside it.
  LuminalOpEnd = 19
} LuminalOp;

/// What the schedule meant a loop for. Taking its steps in order is always
/// right.
typedef enum LuminalMapping {
  LuminalSerial = 0,
  /// Its steps are independent.
  LuminalCores = 1,
  LuminalUnrolled = 2,
  LuminalLanes = 3
} LuminalMapping;

/// A kernel is a list of these.
typedef struct LuminalInstruction {
  LuminalOp op;
  /// The type of its value, or of the elements of the memory that it makes or
  /// writes.
  LuminalElement element;
  /// Positions of earlier instructions, or 0 where it has no use for them.
  uint32_t a, b, c;
  union {
    int64_t integer;
    double real;
  } value;
} LuminalInstruction;

/// A dense tensor, aligned to its elements, within what `allocate` gave.
typedef struct LuminalOperand {
  void *memory;
  size_t offset, bytes;
} LuminalOperand;

/// A function that can fail gives null, or else a message that lasts until the
/// next call. Calls with one `device` come one at a time, from any thread.
typedef struct LuminalDevicePlugin {
  /// `LUMINAL_DEVICE_PLUGIN_VERSION`. The first member in every version.
  uint32_t version;
  /// For `--device` and `--target`: lower-case letters, digits and hyphens.
  const char *name;
  /// One line, for `--list-devices`.
  const char *description;
  /// What the search knows of the device: a JSON object with those numbers of
  /// `--print-target` that differ from the defaults. It may be null.
  const char *target;

  /// `threads` is the most threads of the host that it should use.
  const char *(*open)(int64_t threads, void **device);
  /// Comes after all the device's memory and code were released.
  void (*close)(void *device);

  /// `bytes` is never 0. The contents are unspecified.
  const char *(*allocate)(void *device, size_t bytes, void **memory);
  void (*release)(void *device, void *memory);
  /// Both return when the copy is done.
  const char *(*write)(void *device, LuminalOperand to, const void *from);
  const char *(*read)(void *device, LuminalOperand from, void *to);

  /// The instructions last until `code` is discarded.
  const char *(*compile)(void *device, const LuminalInstruction *instructions,
                         size_t count, void **code);
  void (*discard)(void *device, void *code);
  /// Runs `code` after all earlier launches. The last operand is the result,
  /// which overlaps no other. The list lasts only for the call.
  const char *(*launch)(void *device, void *code,
                        const LuminalOperand *operands, size_t count);
  /// Waits for all launches, before any other function than `launch` is called.
  /// It may be null if `launch` itself waits.
  const char *(*finish)(void *device);
} LuminalDevicePlugin;

// NOLINTEND(modernize-use-using)

/// The entry point.
LUMINAL_C_API const LuminalDevicePlugin luminalDevicePlugin;

#endif
