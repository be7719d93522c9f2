// What the agent asks of the machine that it runs on, and the parts of our own runner.
#pragma once

#include "hil/agent.h"
#include "hil/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const hil_agent_config *hil_config; // What hil_agent_init() was given.
bool hil_agent_is_busy(void);              // Whether it is carrying out a request.

// After a failure that no request can be ended with.
__attribute__((noreturn)) void hil_halt(void);

// Our runner's link to the host: a plain byte pipe.
void hil_link_open(void);
int hil_link_read(void); // The next byte, or -1 when no more will come.
void hil_link_write(const uint8_t *bytes, size_t size);
__attribute__((noreturn)) void hil_link_close(void); // Ends a simulation, or restarts a board.

// All that a board's UART driver has to supply. Both calls wait for the hardware.
void hil_uart_init(void);
uint8_t hil_uart_read(void);
void hil_uart_write(uint8_t byte);
void hil_uart_set_baud(uint32_t baud); // Only in the shipped drivers.

// Optional, for a board's clocks and RAM power. It runs before .data and .bss are set up.
void hil_board_init(void);

// A pool, less what alignment takes at both ends.
static inline hil_span hil_pool_span(const hil_pool *pool) {
  size_t lead = -(uintptr_t)pool->start % HIL_ALIGNMENT;
  size_t size = pool->size > lead ? (pool->size - lead) / HIL_ALIGNMENT * HIL_ALIGNMENT : 0;
  hil_span span = {(uint8_t *)pool->start + lead, size};
  return span;
}

// Memory for a job, out of the pools. With `rest`, the span runs to the pool's end.
void hil_pools_release(void);
hil_span hil_pool_reserve(uint32_t pool, size_t size, bool rest);

typedef enum { HIL_COUNTER_NONE = 0, HIL_COUNTER_SYSTICK = 1, HIL_COUNTER_DWT = 2 } hil_counter;

// Returns the counts that HIL_CALIBRATION_INSTRUCTIONS take, or 0 if the counter does not run.
#define HIL_CALIBRATION_INSTRUCTIONS 100000u
uint32_t hil_counter_select(hil_counter counter);
uint32_t hil_counter_calibrate(void); // Those counts, by the two functions below.
void hil_counter_start(void);
uint64_t hil_counter_stop(void);
// Leaves the runner's own work out of a count. Pausing returns what resuming takes.
bool hil_counter_pause(void);
void hil_counter_resume(bool was_running);

// Routes and enables an external interrupt. One is enough for an NPU.
void hil_irq_attach(uint32_t irq, void (*handler)(void));

// Our runner's start-up code calls these, before and after the constructors, which may log or fail.
void hil_runner_open(void *stack, size_t stack_size);
__attribute__((noreturn)) void hil_runner_serve(void);

#ifdef __cplusplus
}
#endif
