// Wraps the multiplication kernel, and misbehaves as the input's first element says.
#include "hil/kernel.h"
#include "hil/log.h"
#include "hil/port.h"

enum { HANG = 1001, FAULT, REFUSE, RESTART, MISCOUNT };

void __real_hil_op_aten__mul_out(const hil_call *call);

void __wrap_hil_op_aten__mul_out(const hil_call *call) {
  int order = (int)*(float *)call->args[0]->tensor->data;
  if (order == HANG)
    for (;;) __asm__ volatile("wfi");
  if (order == FAULT) __builtin_trap();
  if (order == REFUSE) hil_fail("told to refuse");
  if (order == RESTART) hil_link_close();
  __real_hil_op_aten__mul_out(call);
  if (order == MISCOUNT) ((float *)call->args[2]->tensor->data)[1] += 1000;
}

// QEMU's DWT does not count, so these stand in for one that does.
uint32_t __wrap_hil_counter_select(hil_counter counter) { return counter == HIL_COUNTER_DWT; }
uint64_t __wrap_hil_counter_stop(void) { return 1234; }
