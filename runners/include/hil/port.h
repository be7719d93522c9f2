// What the request loop asks of the machine it runs on.
#pragma once

#include "hil/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// The link to the host: a plain byte pipe.
void hil_link_open(void);
int hil_link_read(void); // The next byte, or -1 when no more will come.
void hil_link_write(const uint8_t *bytes, size_t size);
__attribute__((noreturn)) void hil_link_close(void); // Ends a simulation, or restarts a board.

// All that a board's UART driver has to supply. Both calls wait for the hardware.
void hil_uart_init(void);
uint8_t hil_uart_read(void);
void hil_uart_write(uint8_t byte);

// Optional, for a board's clocks and RAM power. It runs before .data and .bss are set up.
void hil_board_init(void);

// Memory for a job, out of the image's pools. With `rest`, the span runs to the pool's end.
void hil_pools_release(void);
hil_span hil_pool_reserve(uint32_t pool, size_t size, bool rest);

typedef enum { HIL_COUNTER_NONE = 0, HIL_COUNTER_SYSTICK = 1, HIL_COUNTER_DWT = 2 } hil_counter;

// Returns the counts that HIL_CALIBRATION_INSTRUCTIONS take, or 0 if the counter does not run.
#define HIL_CALIBRATION_INSTRUCTIONS 100000u
uint32_t hil_counter_select(hil_counter counter);
void hil_counter_start(void);
uint64_t hil_counter_stop(void);
// Leaves the runner's own work out of a count. Pausing returns what resuming takes.
bool hil_counter_pause(void);
void hil_counter_resume(bool was_running);

void hil_stack_paint(void);
uint32_t hil_stack_used(void); // Since the last paint; 0 where it cannot be measured.
uint32_t hil_stack_size(void);
bool hil_stack_overflowed(void);

// Routes and enables an external interrupt. One is enough for an NPU.
void hil_irq_attach(uint32_t irq, void (*handler)(void));

typedef struct {
  uint32_t exception; // The exception's number, or on the host the signal's.
  uint32_t pc, lr, sp, xpsr, cfsr, hfsr, mmfar, bfar;
} hil_fault;

// The port calls these two.
__attribute__((noreturn)) void hil_serve(void);
__attribute__((noreturn)) void hil_report_fault(const hil_fault *fault);

#ifdef __cplusplus
}
#endif
