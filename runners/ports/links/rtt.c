// The link through a debug probe. The core never sleeps, since a probe's write would not wake it.
#include "hil/rtt.h"

#include "../cortex_m/core.h"
#include "hil/port.h"

#define AIRCR_SYSTEM_RESET 0x05FA0004u

void hil_link_open(void) {}

int hil_link_read(void) {
  int byte;
  while ((byte = hil_rtt_read()) < 0) continue;
  return byte;
}

void hil_link_write(const uint8_t *bytes, size_t size) { hil_rtt_write(bytes, size); }

void hil_link_close(void) {
  SCB_AIRCR = AIRCR_SYSTEM_RESET;
  for (;;) hil_barrier();
}
