// Times a loop of known length, which tells an emulator's host how counts relate to instructions.
#include "hil/port.h"

__attribute__((noinline)) static uint32_t count_loop(uint32_t rounds) {
  hil_counter_start();
#ifdef __thumb__
  __asm__ volatile(".syntax unified\n 1: subs %0, #1\n bne 1b" : "+l"(rounds)::"cc");
#else
  for (volatile uint32_t left = rounds; left; left--) continue;
#endif
  return (uint32_t)hil_counter_stop();
}

// The difference leaves out the cost of starting and stopping.
uint32_t hil_counter_calibrate(void) {
  return count_loop(1 + HIL_CALIBRATION_INSTRUCTIONS / 2) - count_loop(1);
}
