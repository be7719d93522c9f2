// A loaded method. Instructions stay in the .pte; only values and kernels take memory.
#pragma once

#include "../loops/args.h"
#include "flatbuffer.h"
#include "schema.h"

// What the methods of one program have in common.
typedef struct {
  hil_memory memory;
  size_t work_used, guard_bytes; // The first includes the second.
  struct method *last;           // Each leads to the one that was loaded before it.
} workspace;

typedef struct method {
  workspace *space;
  struct method *previous;
  uint32_t number;
  hil_span planned;
  fb_table program, plan;
  fb_vector instructions;
  hil_value *values;
  uint32_t value_count;
  const hil_kernel **kernels;
  uint32_t kernel_count;
  hil_value **args; // Room for the longest argument list.
} method;

method *method_load(workspace *space, const char *name, hil_span planned);
hil_value *method_value(const method *m, uint64_t index);

void guard_arenas(const method *m);
// Leaves `data` null in a tensor that is empty, or neither planned nor constant.
void load_tensor(const method *m, hil_tensor *tensor, fb_table table);
