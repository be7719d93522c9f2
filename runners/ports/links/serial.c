// The link over a board's UART. No semihosting: with no debugger attached, that would fault.
#include <string.h>

#include "../../agent/requests.h"
#include "../cortex_m/core.h"
#include "hil/port.h"

#define AIRCR_SYSTEM_RESET 0x05FA0004u

void hil_link_open(void) { hil_uart_init(); }

#ifdef HIL_UART_BAUD
// A little more than the longest frame. line_speed.py sends more than this to undo a change.
#define MOST_STRAY_BYTES 1100

static bool is_fast;
static uint32_t stray_bytes; // Since the last intact frame.

static void change_to(uint32_t baud) {
  hil_uart_set_baud(baud);
  is_fast = baud != HIL_UART_BAUD;
}

bool hil_link_takes(const hil_frame *request) {
  uint32_t baud;
  stray_bytes = 0;
  if (request->type != HIL_BAUD || request->size != sizeof baud) return false;
  memcpy(&baud, request->payload, sizeof baud);
  hil_frame_send(HIL_DONE, request->number, "", 0);
  hil_uart_read(); // The host's next byte shows that the reply has left the transmitter.
  change_to(baud);
  return true;
}

int hil_link_read(void) {
  if (is_fast && ++stray_bytes > MOST_STRAY_BYTES) change_to(HIL_UART_BAUD);
  return hil_uart_read();
}
#else
int hil_link_read(void) { return hil_uart_read(); }
#endif

void hil_link_write(const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hil_uart_write(bytes[i]);
}

void hil_link_close(void) {
  SCB_AIRCR = AIRCR_SYSTEM_RESET;
  for (;;) hil_barrier();
}
