// hil/runtime.h over standard input and output. A request is a line, perhaps followed by bytes;
// its reply is one line that starts with "ok" or "refused".
#include "sandbox.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint8_t payload[1 << 22];
static size_t payload_size;

static long long next_number(void) { return atoll(strtok(NULL, " \n")); }

static void load(void) {
  const char *method = strtok(NULL, " ");
  size_t planned = (size_t)next_number(), work = (size_t)next_number();
  sandbox_close();
  sandbox_load(payload, payload_size, method, planned, work, next_number());
  printf("ok %u", (unsigned)hil_runtime_usage().work_bytes);
}

static void set_input(void) {
  uint32_t index = (uint32_t)next_number();
  hil_tensor tensor = {0};
  hil_value value = {.kind = (uint8_t)next_number()};
  if (value.kind == HIL_KIND_TENSOR) {
    value.tensor = &tensor;
    tensor.dtype = (uint8_t)next_number();
    tensor.rank = (uint8_t)next_number();
    for (int dim = 0; dim < tensor.rank; dim++) tensor.sizes[dim] = (int32_t)next_number();
  } else {
    memcpy(&value.integer, payload, sizeof value.integer);
  }
  hil_runtime_set_input(index, &value);
  if (value.kind == HIL_KIND_TENSOR)
    memcpy(hil_runtime_read(HIL_INPUTS, index)->tensor->data, payload, payload_size);
  printf("ok");
}

static void print_output(void) {
  const hil_value *value = hil_runtime_read(HIL_OUTPUTS, (uint32_t)next_number());
  const hil_tensor *tensor = value->kind == HIL_KIND_TENSOR ? value->tensor : NULL;
  const uint8_t *bytes = tensor ? tensor->data : (const void *)&value->integer;
  size_t size = tensor ? sandbox_tensor_bytes(tensor) : sizeof value->integer;
  printf("ok %d x", value->kind);
  for (size_t k = 0; k < size; k++) printf("%02x", bytes[k]);
  if (!tensor) return;
  printf(" %d", tensor->dtype);
  for (int dim = 0; dim < tensor->rank; dim++)
    printf(" %d %d", (int)tensor->sizes[dim], tensor->dim_order[dim]);
}

static void serve(char *line) {
  const char *request = strtok(line, " ");
  payload_size = (size_t)next_number();
  assert(payload_size <= sizeof payload);
  if (fread(payload, 1, payload_size, stdin) != payload_size) exit(1);
  blocks_left = 1000000000;
  if (!strcmp(request, "load")) {
    load();
  } else if (!strcmp(request, "input")) {
    set_input();
  } else if (!strcmp(request, "output")) {
    print_output();
  } else {
    sandbox_run();
    printf("ok");
  }
}

int main(void) {
  static char line[512];
  while (fgets(line, sizeof line, stdin)) {
    if (setjmp(on_refusal))
      printf("refused %s", refusal);
    else
      serve(line);
    printf("\n");
    fflush(stdout);
  }
  sandbox_close();
}
