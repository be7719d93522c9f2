// Turns any fault into a report of the registers.
#include "core.h"
#include "hil/port.h"

#define CFSR_STACKING_FAILED ((1u << 4) | (1u << 12) | (1u << 20))

enum { STACKED_LR = 5, STACKED_PC = 6, STACKED_XPSR = 7, STACKED_WORDS = 8 };

__attribute__((used, noreturn)) static void report(const uint32_t *stacked, uint32_t exception) {
  hil_fault fault = {.exception = exception, .sp = (uint32_t)stacked};
#if HIL_MAINLINE
  fault.cfsr = SCB_CFSR;
  fault.hfsr = SCB_HFSR;
  fault.mmfar = SCB_MMFAR;
  fault.bfar = SCB_BFAR;
#endif
  // Reading a frame that was never stacked would fault again and lock the core up.
  bool on_stack = stacked >= hil_stack_bottom && stacked + STACKED_WORDS <= hil_stack_top;
  if (on_stack && !(fault.cfsr & CFSR_STACKING_FAILED)) {
    fault.lr = stacked[STACKED_LR];
    fault.pc = stacked[STACKED_PC];
    fault.xpsr = stacked[STACKED_XPSR];
  }
  // An overflow that the core stopped, or that leapt over the guard zone, is marked in the zone.
  if (stacked < hil_stack_bottom || fault.cfsr & CFSR_STACKING_FAILED) hil_stack_guard[0] = 0;
  hil_agent_report_fault(&fault);
  hil_halt();
}

// Moves to a stack of its own, since the main one may be what failed.
__attribute__((naked)) void hil_fault_entry(void) {
  __asm__("mov r0, sp\n"
          "mrs r1, ipsr\n"
          "ldr r2, =hil_fault_stack_top\n"
          "mov sp, r2\n"
          "bl report\n"
          ".ltorg");
}
