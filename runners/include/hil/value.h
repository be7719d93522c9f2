// The values that a program computes with, as the request loop and the kernels see them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HIL_MAX_RANK 8

// The numbers are those of the .pte format's ScalarType.
typedef enum {
  HIL_UINT8 = 0,
  HIL_INT8 = 1,
  HIL_INT16 = 2,
  HIL_INT32 = 3,
  HIL_INT64 = 4,
  HIL_HALF = 5,
  HIL_FLOAT = 6,
  HIL_DOUBLE = 7,
  HIL_BOOL = 11,
  HIL_BFLOAT16 = 15,
} hil_dtype;

// The first five travel on the wire.
typedef enum {
  HIL_KIND_NONE = 0,
  HIL_KIND_INT = 1,
  HIL_KIND_BOOL = 2,
  HIL_KIND_DOUBLE = 3,
  HIL_KIND_TENSOR = 4,
  HIL_KIND_STRING = 5,
  HIL_KIND_LIST = 6,
} hil_kind;

// Dense, with its bytes in `dim_order`: the last dimension named there has stride 1.
typedef struct {
  void *data;
  size_t capacity; // Bytes at `data`: a dynamic tensor may be resized within them.
  int32_t sizes[HIL_MAX_RANK];
  uint8_t dim_order[HIL_MAX_RANK];
  uint8_t rank;
  uint8_t dtype;
} hil_tensor;

typedef struct hil_value {
  uint8_t kind;
  union {
    int64_t integer; // Also a bool, as 0 or 1.
    double real;
    hil_tensor *tensor;
    struct {
      const char *chars;
      uint32_t length;
    } string;
    struct {
      struct hil_value **items; // Pointers, since an item may be computed at run time.
      uint32_t count;
    } list;
  };
} hil_value;
