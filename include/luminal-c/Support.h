// What all of Luminal's C headers share.

#ifndef LUMINAL_C_SUPPORT_H
#define LUMINAL_C_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define LUMINAL_C_API extern "C" __attribute__((visibility("default")))
#else
#define LUMINAL_C_API extern __attribute__((visibility("default")))
#endif

// NOLINTBEGIN(modernize-use-using): this is C.

/// An `I1` takes one byte, which holds 0 or 1. The numbers never change.
typedef enum LuminalElement {
  LuminalF16 = 0,
  LuminalBF16 = 1,
  LuminalF32 = 2,
  LuminalF64 = 3,
  LuminalI1 = 4,
  LuminalI8 = 5,
  LuminalI16 = 6,
  LuminalI32 = 7,
  LuminalI64 = 8,
  LuminalUI8 = 9,
  LuminalUI16 = 10,
  LuminalUI32 = 11,
  LuminalUI64 = 12
} LuminalElement;

// NOLINTEND(modernize-use-using)

#endif
