// What the request loop asks of a runtime. Every function reports trouble through hil_fail().
#pragma once

#include "hil/value.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_ALIGNMENT 16u
#define HIL_ALIGN(size) (((size) + HIL_ALIGNMENT - 1) & ~(size_t)(HIL_ALIGNMENT - 1))

typedef struct {
  uint8_t *data; // Aligned to HIL_ALIGNMENT.
  size_t size;
} hil_span;

typedef struct {
  hil_span program; // The .pte, which may lie in flash.
  hil_span data;    // See named_data.h. It follows the .pte, and is empty if there is no .ptd.
  hil_span shared;  // Unless it is empty, the second arena of every method. It is already guarded.
  hil_span work;    // Bookkeeping, temporaries, and inputs and outputs that are not planned.
  hil_span scratch; // For an NPU, in memory that it reaches. Empty for other programs.
} hil_memory;

// High-water marks since the opening, less guard zones, and the NPU's cycles in the last run.
typedef struct {
  uint32_t work_bytes;
  uint32_t scratch_bytes;
  uint64_t npu_cycles;
} hil_usage;

typedef enum { HIL_INPUTS = 0, HIL_OUTPUTS = 1, HIL_VALUES = 2 } hil_table;

#define HIL_SHARED_ARENA 2u // Arenas count from 1.
#define HIL_NO_INSTRUCTION UINT32_MAX

// Forgets all earlier methods, even one that failed half-way.
void hil_runtime_open(const hil_memory *memory);

// Adds a method and selects it. Every load comes before the first rewind.
// `planned` holds its own arenas, in order, each in a room of HIL_GUARDED() bytes. The runtime
// guards them. The host has filled them: do not clear them.
void hil_runtime_load(const char *method, hil_span planned);

// Chooses the method that the functions below work on, by the order of loading, from 0.
void hil_runtime_select(uint32_t number);

// Gives a tensor input its sizes, or checks a scalar one against its exported value. No data is
// passed: the caller then writes it where hil_runtime_read(HIL_INPUTS) points.
void hil_runtime_set_input(uint32_t index, const hil_value *input);

// The index of the instruction that the next step runs. Once the method has ended, returns
// HIL_NO_INSTRUCTION until hil_runtime_rewind().
uint32_t hil_runtime_next_instruction(void);
void hil_runtime_step(void);

// Goes back to the first instruction, and keeps mutable state.
void hil_runtime_rewind(void);

// An input, an output or any value of the method. Valid until the next call into the runtime.
const hil_value *hil_runtime_read(hil_table table, uint32_t index);

hil_usage hil_runtime_usage(void);

#ifdef __cplusplus
}
#endif
