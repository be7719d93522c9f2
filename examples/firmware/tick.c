// A tick each millisecond, from SysTick.
#include "app.h"

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define CYCLES_A_TICK 32000u

static volatile uint32_t ticks;

void SysTick_Handler(void) { ticks++; }

void tick_init(void) {
  SYST_RVR = CYCLES_A_TICK - 1;
  SYST_CVR = 0;
  SYST_CSR = 7; // Runs on the core's clock, and interrupts.
}

uint32_t tick_milliseconds(void) { return ticks; }

// On silicon, the DWT's cycle counter does this in one read.
uint32_t tick_cycles(void) {
  uint32_t whole, left;
  do whole = ticks, left = SYST_CVR;
  while (whole != ticks || left == 0); // At zero, the tick may or may not have been counted.
  return (whole + 1) * CYCLES_A_TICK - left;
}
