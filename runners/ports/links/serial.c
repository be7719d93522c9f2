// The link over a board's UART. No semihosting: with no debugger attached, that would fault.
#include "../cortex_m/core.h"
#include "hil/port.h"

#define AIRCR_SYSTEM_RESET 0x05FA0004u

void hil_link_open(void) { hil_uart_init(); }

int hil_link_read(void) { return hil_uart_read(); }

void hil_link_write(const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hil_uart_write(bytes[i]);
}

void hil_link_close(void) {
  SCB_AIRCR = AIRCR_SYSTEM_RESET;
  for (;;) hil_barrier();
}
