#include "sandbox.h"

#include "hil/guard.h"
#include "hil/log.h"
#include "loops/view.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BLOCKS 4096
#define UNWRITTEN 0xa5

jmp_buf on_refusal;
char refusal[256];
uint8_t coverage[COVERAGE_SIZE];
uint64_t blocks_left;

static void *blocks[MAX_BLOCKS];
static size_t block_count;
static hil_span program, original;
static uintptr_t previous_block;

void hil_fail(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(refusal, sizeof refusal, format, args);
  va_end(args);
  longjmp(on_refusal, 1);
}

// The compiler calls this in each basic block of the runtime.
__attribute__((no_sanitize("address", "undefined"))) void __sanitizer_cov_trace_pc(void) {
  // Relative to this function, so that a run repeats wherever the executable is loaded.
  uintptr_t block = (uintptr_t)__builtin_return_address(0) - (uintptr_t)__sanitizer_cov_trace_pc;
  block = block * 2654435761u >> 12;
  coverage[(block ^ previous_block) % COVERAGE_SIZE]++;
  previous_block = block >> 1;
  if (!--blocks_left) hil_fail("the run seems endless");
}

static hil_span allocate(size_t size, const void *content) {
  HIL_REQUIRE(block_count < MAX_BLOCKS, "too many tensors to isolate");
  void *data = blocks[block_count++] = malloc(size);
  return (hil_span){content ? memcpy(data, content, size) : memset(data, UNWRITTEN, size), size};
}

static bool lies_in(hil_span span, const hil_tensor *tensor) {
  size_t offset = (uintptr_t)tensor->data - (uintptr_t)span.data;
  return offset <= span.size && tensor->capacity <= span.size - offset;
}

const hil_value *sandbox_value(uint32_t index) {
  jmp_buf outer;
  const hil_value *volatile value = NULL;
  memcpy(outer, on_refusal, sizeof outer);
  if (!setjmp(on_refusal)) value = hil_runtime_read(HIL_VALUES, index);
  memcpy(on_refusal, outer, sizeof outer);
  return value;
}

void sandbox_load(const uint8_t *pte, size_t size, const char *method, size_t planned, size_t work,
                  bool isolate) {
  previous_block = 0;
  original = allocate(size, pte);
  program = allocate(size, pte);
  hil_memory memory = {.program = program, .work = allocate(work, NULL)};
  hil_span arenas = allocate(planned, NULL);
  hil_runtime_open(&memory);
  hil_runtime_load(method, arenas);
  const hil_value *value;
  for (uint32_t index = 0; (value = sandbox_value(index)); index++) {
    if (value->kind != HIL_KIND_TENSOR) continue;
    hil_tensor *tensor = value->tensor;
    assert(lies_in(program, tensor) || lies_in(arenas, tensor) || lies_in(memory.work, tensor));
    if (isolate) tensor->data = allocate(tensor->capacity, tensor->data).data;
  }
}

void sandbox_run(void) {
  hil_runtime_rewind();
  while (hil_runtime_next_instruction() != HIL_NO_INSTRUCTION) hil_runtime_step();
}

void sandbox_close(void) {
  assert(!program.size || !memcmp(program.data, original.data, program.size));
  assert(!hil_guards_inspect().area);
  hil_guards_release(HIL_AREA_NONE);
  program.size = 0;
  while (block_count) free(blocks[--block_count]);
}

size_t sandbox_tensor_bytes(const hil_tensor *tensor) {
  size_t bytes = tensor_bytes(tensor);
  assert(bytes <= tensor->capacity);
  return bytes;
}
