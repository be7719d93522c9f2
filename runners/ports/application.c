// The port for a user's application, which owns the chip and may lend the agent a counter.
#include "hil/port.h"

static bool selected, running;
static uint32_t started;
static uint64_t total;

void hil_counter_resume(bool was_running) {
  running = was_running;
  if (running) started = hil_config->cycles();
}

bool hil_counter_pause(void) {
  if (!running) return false;
  total += hil_config->cycles() - started;
  running = false;
  return true;
}

void hil_counter_start(void) {
  total = 0;
  hil_counter_resume(selected);
}

uint64_t hil_counter_stop(void) {
  hil_counter_pause();
  return total;
}

uint32_t hil_counter_select(hil_counter counter) {
  selected = counter != HIL_COUNTER_NONE && hil_config->cycles;
  return selected ? hil_counter_calibrate() : 0;
}

// The application's own fault handler decides what happens next.
void hil_halt(void) { __builtin_trap(); }
