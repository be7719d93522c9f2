// An RTT control block with one channel each way. Each side moves only its own offset of a ring.
#include "hil/rtt.h"

#include <stdbool.h>

#ifndef HIL_RTT_DOWN_BYTES
#define HIL_RTT_DOWN_BYTES 1152
#endif
#ifndef HIL_RTT_UP_BYTES
#define HIL_RTT_UP_BYTES 1152
#endif
#ifndef HIL_RTT_PATIENCE
#define HIL_RTT_PATIENCE 100000000
#endif
#ifdef HIL_RTT_SECTION
#define SHARED __attribute__((section(HIL_RTT_SECTION)))
#else
#define SHARED
#endif

#define MODE_BLOCK_WHEN_FULL 2

// It is empty when the offsets are equal, so one byte always stays free.
typedef struct {
  const char *name;
  volatile uint8_t *bytes;
  uint32_t size, write_at, read_at, mode;
} ring;

typedef struct {
  char id[16];
  uint32_t up_count, down_count;
  ring up, down;
} control_block;

SHARED volatile control_block hil_rtt_control_block; // The host looks for this symbol.
SHARED static volatile uint8_t up_bytes[HIL_RTT_UP_BYTES], down_bytes[HIL_RTT_DOWN_BYTES];

static bool is_open;
static bool host_is_gone;

static void barrier(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

static void open_once(void) {
  if (is_open) return;
  is_open = true;
  volatile control_block *block = &hil_rtt_control_block;
  for (size_t i = 0; i < sizeof block->id; i++) block->id[i] = 0;
  block->up_count = block->down_count = 1;
  block->up = (ring){"hil", up_bytes, sizeof up_bytes, 0, 0, MODE_BLOCK_WHEN_FULL};
  block->down = (ring){"hil", down_bytes, sizeof down_bytes, 0, 0, 0};
  barrier();
  // Last, and stored backwards, so that a search finds neither half a block nor this text.
  static const volatile char backwards[] = "TTR REGGES";
  const size_t length = sizeof backwards - 1;
  for (size_t i = 0; i < length; i++) block->id[length - 1 - i] = backwards[i];
}

int hil_rtt_read(void) {
  open_once();
  volatile ring *down = &hil_rtt_control_block.down;
  uint32_t at = down->read_at;
  if (at == down->write_at) return -1;
  barrier();
  uint8_t byte = down_bytes[at];
  barrier();
  down->read_at = at + 1 < sizeof down_bytes ? at + 1 : 0;
  return byte;
}

// A host that was killed must not stop the application. The next one asks again for what is lost.
static bool await_room(uint32_t next) {
  uint32_t looks = host_is_gone ? 1 : HIL_RTT_PATIENCE;
  while (looks && next == hil_rtt_control_block.up.read_at) looks--;
  host_is_gone = looks == 0;
  return !host_is_gone;
}

void hil_rtt_write(const uint8_t *bytes, size_t size) {
  open_once();
  volatile ring *up = &hil_rtt_control_block.up;
  for (size_t i = 0; i < size; i++) {
    uint32_t at = up->write_at, next = at + 1 < sizeof up_bytes ? at + 1 : 0;
    if (!await_room(next)) return;
    up_bytes[at] = bytes[i];
    barrier();
    up->write_at = next;
  }
}
