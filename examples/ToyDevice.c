// A whole device, as a plugin: an interpreter with a memory of its own. It
// knows the twelve operations and the structural ones, and gets everything
// else, from tanh to Flash Attention, in terms of those. See docs/plugins.md.

#include "luminal-c/Device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/// A float of any width is `real`, an integer is extended to 64 bits, and a
/// memory is `bytes`.
typedef union {
  double real;
  int64_t integer;
  uint64_t bits;
  char *bytes;
} Value;

typedef struct {
  const LuminalInstruction *instructions;
  size_t count;
  /// The latest value of each instruction. A tile keeps its memory.
  Value *values;
  /// For each loop, the position of its end.
  size_t *ends;
} Kernel;

static const char kNoMemory[] = "it is out of memory";

// Elements.

static bool isFloat(LuminalElement type) { return type <= LuminalF64; }
static bool isSigned(LuminalElement type) {
  return type >= LuminalI8 && type <= LuminalI64;
}

static size_t widthOf(LuminalElement type) {
  static const size_t kWidths[] = {2, 2, 4, 8, 1, 1, 2, 4, 8, 1, 2, 4, 8};
  return kWidths[type];
}

static Value wrap(LuminalElement type, uint64_t bits) {
  if (type == LuminalI1)
    return (Value){.bits = bits != 0};
  size_t unused = 64 - 8 * widthOf(type);
  bits <<= unused;
  return isSigned(type) ? (Value){.integer = (int64_t)bits >> unused}
                        : (Value){.bits = bits >> unused};
}

static Value roundTo(LuminalElement type, double x) {
  if (type == LuminalF64)
    return (Value){.real = x};
  if (type == LuminalF32 || x == 0 || !isfinite(x))
    return (Value){.real = (float)x};
  int fraction = type == LuminalF16 ? 10 : 7;
  int most = type == LuminalF16 ? 15 : 127;
  int unit = (ilogb(x) > 1 - most ? ilogb(x) : 1 - most) - fraction;
  x = ldexp(nearbyint(ldexp(x, -unit)), unit);
  return (Value){.real = x != 0 && ilogb(x) > most ? x * INFINITY : x};
}

static Value cast(LuminalElement from, LuminalElement to, Value x) {
  if (!isFloat(from) && !isFloat(to))
    return wrap(to, x.bits);
  if (!isFloat(from)) {
    bool isNegative = isSigned(from) && x.integer < 0;
    uint64_t size = isNegative ? -x.bits : x.bits;
    // The bits that a double lacks must not be rounded twice.
    if (to != LuminalF64 && size >> 53 && size & 0x7ff)
      size = (size & ~UINT64_C(0x7ff)) | 0x800;
    return roundTo(to, isNegative ? -(double)size : (double)size);
  }
  if (isFloat(to))
    return roundTo(to, x.real);
  if (to == LuminalI1)
    return wrap(to, x.real != 0);
  int digits = 8 * (int)widthOf(to) - isSigned(to);
  uint64_t most = UINT64_MAX >> (64 - digits);
  if (x.real >= ldexp(1, digits))
    return wrap(to, most);
  if (x.real > 0)
    return wrap(to, (uint64_t)x.real);
  if (isnan(x.real) || !isSigned(to))
    return wrap(to, 0);
  return wrap(to, x.real < -ldexp(1, digits) ? ~most : -(uint64_t)-x.real);
}

/// One element as it lies in memory, which is little-endian.
typedef union {
  _Float16 half;
  float single;
  double real;
  uint64_t bits;
} Stored;

static Value load(LuminalElement type, Value memory, Value index) {
  Stored x = {.bits = 0};
  memcpy(&x, memory.bytes + index.bits * widthOf(type), widthOf(type));
  if (type == LuminalBF16)
    x.bits <<= 16;
  if (!isFloat(type))
    return wrap(type, x.bits);
  return (Value){.real = type == LuminalF64   ? x.real
                         : type == LuminalF16 ? (double)x.half
                                              : x.single};
}

static void store(LuminalElement type, Value memory, Value index, Value value) {
  Stored x = {.bits = value.bits};
  if (type == LuminalF16)
    x.half = (_Float16)value.real;
  else if (type == LuminalF32 || type == LuminalBF16)
    x.single = (float)value.real;
  if (type == LuminalBF16)
    x.bits >>= 16;
  memcpy(memory.bytes + index.bits * widthOf(type), &x, widthOf(type));
}

// The twelve operations.

static Value add(LuminalElement type, Value x, Value y) {
  return isFloat(type) ? roundTo(type, x.real + y.real)
                       : wrap(type, x.bits + y.bits);
}

static Value multiply(LuminalElement type, Value x, Value y) {
  return isFloat(type) ? roundTo(type, x.real * y.real)
                       : wrap(type, x.bits * y.bits);
}

static Value modulo(LuminalElement type, Value x, Value y) {
  if (isFloat(type))
    return (Value){.real = fmod(x.real, y.real)};
  if (y.bits == 0)
    return x;
  if (!isSigned(type))
    return (Value){.bits = x.bits % y.bits};
  return (Value){.integer = y.integer == -1 ? 0 : x.integer % y.integer};
}

static bool isLess(LuminalElement type, Value x, Value y) {
  if (isFloat(type))
    return x.real < y.real;
  return isSigned(type) ? x.integer < y.integer : x.bits < y.bits;
}

static Value maximum(LuminalElement type, Value x, Value y) {
  return isLess(type, x, y) || (isFloat(type) && isnan(y.real)) ? y : x;
}

static const char *launch(void *device, void *code,
                          const LuminalOperand *operands, size_t count) {
  const Kernel *kernel = code;
  Value *values = kernel->values;
  for (size_t i = 0; i < kernel->count; ++i) {
    const LuminalInstruction *at = &kernel->instructions[i];
    LuminalElement type = at->element;
    const LuminalInstruction *first = &kernel->instructions[at->a];
    Value a = values[at->a], b = values[at->b], c = values[at->c];
    int64_t number = at->value.integer;
    switch (at->op) {
    case LuminalOpExp2:
      values[i] = roundTo(type, exp2(a.real));
      break;
    case LuminalOpLog2:
      values[i] = roundTo(type, log2(a.real));
      break;
    case LuminalOpSin:
      values[i] = roundTo(type, sin(a.real));
      break;
    case LuminalOpRecip:
      values[i] = roundTo(type, 1 / a.real);
      break;
    case LuminalOpSqrt:
      values[i] = roundTo(type, sqrt(a.real));
      break;
    case LuminalOpAdd:
      values[i] = add(type, a, b);
      break;
    case LuminalOpMul:
      if (first->element == LuminalI1)
        values[i].bits = a.bits ? b.bits : 0;
      else
        values[i] = multiply(type, a, b);
      break;
    case LuminalOpMod:
      values[i] = modulo(type, a, b);
      break;
    case LuminalOpLessThan:
      values[i].bits = isLess(first->element, a, b);
      break;
    case LuminalOpSumReduce:
      store(type, a, b, add(type, load(type, a, b), c));
      break;
    case LuminalOpMaxReduce:
      store(type, a, b, maximum(type, load(type, a, b), c));
      break;
    case LuminalOpContiguous:
      break;

    case LuminalOpOperand:
      values[i].bytes =
          (char *)operands[number].memory + operands[number].offset;
      break;
    case LuminalOpConstant:
      values[i].integer = number;
      break;
    case LuminalOpCast:
      values[i] = cast(first->element, type, a);
      break;
    case LuminalOpQuotient:
      values[i].integer = a.integer / number - (a.integer % number < 0);
      break;
    case LuminalOpLoad:
      values[i] = load(type, a, b);
      break;
    case LuminalOpStore:
      store(type, a, b, c);
      break;
    case LuminalOpLoop:
      values[i] = a;
      if (a.integer >= b.integer)
        i = kernel->ends[i];
      break;
    case LuminalOpEnd:
      if (++values[at->a].integer < values[first->b].integer)
        i = at->a;
      break;
    }
  }
  return NULL;
}

// Code and memory.

static void discard(void *device, void *code) {
  Kernel *kernel = code;
  for (size_t i = 0; i < kernel->count; ++i)
    if (kernel->instructions[i].op == LuminalOpContiguous)
      free(kernel->values[i].bytes);
  free(kernel->values);
  free(kernel->ends);
  free(kernel);
}

static const char *compile(void *device, const LuminalInstruction *instructions,
                           size_t count, void **code) {
  Kernel *kernel = malloc(sizeof(Kernel));
  if (!kernel)
    return kNoMemory;
  *kernel = (Kernel){instructions, 0, calloc(count + 1, sizeof(Value)),
                     calloc(count + 1, sizeof(size_t))};
  bool fits = kernel->values && kernel->ends;
  for (size_t i = 0; fits && i < count; kernel->count = ++i) {
    const LuminalInstruction *at = &instructions[i];
    if (at->op == LuminalOpEnd)
      kernel->ends[at->a] = i;
    if (at->op == LuminalOpContiguous) {
      kernel->values[i].bytes = calloc(at->value.integer, widthOf(at->element));
      fits = kernel->values[i].bytes;
    }
  }
  if (!fits) {
    discard(device, kernel);
    return kNoMemory;
  }
  *code = kernel;
  return NULL;
}

static const char *openDevice(int64_t threads, void **device) { return NULL; }
static void closeDevice(void *device) {}

static const char *allocate(void *device, size_t bytes, void **memory) {
  *memory = malloc(bytes);
  return *memory ? NULL : kNoMemory;
}

static void release(void *device, void *memory) { free(memory); }

static const char *copyIn(void *device, LuminalOperand to, const void *from) {
  memcpy((char *)to.memory + to.offset, from, to.bytes);
  return NULL;
}

static const char *copyOut(void *device, LuminalOperand from, void *to) {
  memcpy(to, (char *)from.memory + from.offset, from.bytes);
  return NULL;
}

const LuminalDevicePlugin luminalDevicePlugin = {
    .version = LUMINAL_DEVICE_PLUGIN_VERSION,
    .name = "toy",
    .description = "an interpreter of the twelve operations",
    .target = "{\"cores\": 1, \"gigahertz\": 0.1, \"launch_cycles\": 10}",
    .open = openDevice,
    .close = closeDevice,
    .allocate = allocate,
    .release = release,
    .write = copyIn,
    .read = copyOut,
    .compile = compile,
    .discard = discard,
    .launch = launch};
