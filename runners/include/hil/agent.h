// The agent serves the harness from inside an application. It has no start-up code, vectors, heap
// or timers: the application lends it a byte pipe and memory, and polls it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HIL_MAX_POOLS 8
#define HIL_POOL_NAME_BYTES 16

// RAM for programs and their tensors, which nothing else may use.
typedef struct {
  const char *name; // Of up to HIL_POOL_NAME_BYTES characters.
  void *start;
  size_t size;
} hil_pool;

// A .pte that is built into the application. It has to be aligned to 16 bytes.
typedef struct {
  const void *start;
  size_t size;
} hil_program;

typedef struct {
  int (*read)(void); // The next byte, or a negative number if none is waiting.
  // Is given one whole frame. Nothing else may be written in the middle of it.
  void (*write)(const uint8_t *bytes, size_t size);
  const hil_pool *pools; // Fastest first.
  size_t pool_count;

  // The rest is optional.
  uint32_t (*cycles)(void); // A counter that runs freely upwards, and wraps at 32 bits.
  void *stack;              // The lowest address of the stack that hil_agent_poll() runs on.
  size_t stack_size;
  const hil_program *programs; // If there are any, only these can be tested.
  size_t program_count;
  // Writes a program that has arrived from the data cache to memory, where an NPU reads it.
  void (*clean_cache)(const void *start, size_t size);
} hil_agent_config;

// The configuration and its pools have to outlast the agent.
void hil_agent_init(const hil_agent_config *config);

// Reads what is waiting, and carries out one request if that completes it. The longest request is
// one run of a method. Returns false at once if there was none. Call it from one thread only.
bool hil_agent_poll(void);

typedef struct {
  uint32_t exception; // The exception's number, or on the host the signal's.
  uint32_t pc, lr, sp, xpsr, cfsr, hfsr, mmfar, bfar;
} hil_fault;

// Optional, for a fault handler: tells the host which instruction faulted. The agent then takes no
// more work, so the application should reset the chip.
void hil_agent_report_fault(const hil_fault *fault);

#ifdef __cplusplus
}
#endif
