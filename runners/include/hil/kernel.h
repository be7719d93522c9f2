// How a bundled kernel is called, by the bundled executor or, on the host, by ExecuTorch.
#pragma once

#include "hil/value.h"

#ifdef __cplusplus
extern "C" {
#endif

// The arguments as the .pte lists them: those of the schema, then the returned value again.
typedef struct {
  hil_value **args;
  uint32_t count;
} hil_call;

typedef struct {
  const char *name; // As in "aten::add.out".
  void (*run)(const hil_call *call);
} hil_kernel;

// Generated for each image from the program's operators. Ends with a null name.
extern const hil_kernel hil_kernels[];

// Defines the kernel of an operator, spelled with '_' for each ':' and '.': aten__add_out.
// The harness finds kernels by this shape, so every macro that defines one starts its line and
// takes that spelling as its first argument.
#define HIL_KERNEL(name) void hil_op_##name(const hil_call *call)

#ifdef __cplusplus
}
#endif
