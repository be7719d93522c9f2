// Firmware with two RTT channels each way, which is slow to start. Channel 1 sends back its input.
#include <stdint.h>

typedef struct {
  const char *name;
  volatile uint8_t *bytes;
  uint32_t size, write_at, read_at, mode;
} ring;

volatile struct {
  char id[16];
  uint32_t up_count, down_count;
  ring up[2], down[2];
} _SEGGER_RTT;

static volatile uint8_t console_up[32], console_down[16], up_bytes[512], down_bytes[DOWN_BYTES];

static void set_up(volatile ring *one, const char *name, volatile uint8_t *bytes, uint32_t size) {
  one->name = name;
  one->bytes = bytes;
  one->size = size;
}

void start(void) {
  for (volatile int turn = 0; turn < 30000000; turn++) continue;
  volatile ring *up = &_SEGGER_RTT.up[1], *down = &_SEGGER_RTT.down[1];
  _SEGGER_RTT.up_count = _SEGGER_RTT.down_count = 2;
  set_up(up - 1, "Terminal", console_up, sizeof console_up);
  set_up(down - 1, "Terminal", console_down, sizeof console_down);
  set_up(up, "my agent", up_bytes, sizeof up_bytes);
  set_up(down, "my agent", down_bytes, sizeof down_bytes);
  _SEGGER_RTT.up[0].write_at = 20; // The console has spoken.
  for (int i = 9; i >= 0; i--) _SEGGER_RTT.id[i] = "SEGGER RTT"[i];
  for (;;) {
    if (down->read_at == down->write_at) continue;
    up_bytes[up->write_at] = down_bytes[down->read_at];
    up->write_at = (up->write_at + 1) % sizeof up_bytes;
    down->read_at = (down->read_at + 1) % sizeof down_bytes;
  }
}

__attribute__((section(".vectors"))) const void *const vectors[] = {(void *)0x20001000, start};
