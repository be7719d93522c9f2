#include "hil/guard.h"

// Any further buffer lies in the work or planned memory, among zones that are watched.
#define MAX_GUARDED 32

static struct {
  uint8_t *data;
  uint32_t size;
  uint8_t area;
} guarded[MAX_GUARDED];
static unsigned count;

// No two bytes of a zone are alike, nor two zones, so neither a fill nor a copy leaves one whole.
static uint8_t first_byte(unsigned buffer, bool after) { return 0xA5 + 2 * buffer + after; }
#define BYTE_STEP 59

static void paint(uint8_t *zone, uint8_t byte) {
  for (unsigned at = 0; at < HIL_GUARD_BYTES; at++, byte += BYTE_STEP) zone[at] = byte;
}

static int intact_bytes(const uint8_t *zone, uint8_t byte) {
  unsigned at = 0;
  for (; at < HIL_GUARD_BYTES && zone[at] == byte; at++) byte += BYTE_STEP;
  return (int)at;
}

void hil_guard(hil_area area, uint8_t *data, size_t size) {
  if (count == MAX_GUARDED) return;
  paint(data - HIL_GUARD_BYTES, first_byte(count, false));
  paint(data + size, first_byte(count, true));
  guarded[count].data = data;
  guarded[count].size = (uint32_t)size;
  guarded[count++].area = (uint8_t)area;
}

void hil_guards_release(hil_area first) {
  while (count && guarded[count - 1].area >= first) count--;
}

hil_breach hil_guards_inspect(void) {
  hil_breach breach = {0};
  uintptr_t lowest = UINTPTR_MAX;
  for (unsigned buffer = 0; buffer < count; buffer++) {
    const uint8_t *data = guarded[buffer].data;
    for (int after = 0; after <= 1; after++) {
      const uint8_t *zone = after ? data + guarded[buffer].size : data - HIL_GUARD_BYTES;
      int intact = intact_bytes(zone, first_byte(buffer, after));
      if (intact == HIL_GUARD_BYTES || (uintptr_t)zone > lowest) continue;
      lowest = (uintptr_t)zone;
      int offset = after ? intact + 1 : intact - (int)HIL_GUARD_BYTES;
      breach = (hil_breach){guarded[buffer].area, offset, guarded[buffer].size};
    }
  }
  return breach;
}
