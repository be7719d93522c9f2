// A loaded method. Instructions stay in the .pte; only values and kernels take memory.
#pragma once

#include "../loops/args.h"
#include "flatbuffer.h"
#include "schema.h"

typedef struct {
  hil_memory memory;
  size_t work_used, guard_bytes; // The first includes the second.
  fb_table program, plan;
  fb_vector instructions;
  hil_value *values;
  uint32_t value_count;
  const hil_kernel **kernels;
  uint32_t kernel_count;
  hil_value **args; // Room for the longest argument list.
} method;

void method_load(method *m, const hil_memory *memory, const char *name);
hil_value *method_value(const method *m, uint64_t index);
