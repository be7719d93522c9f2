// Execution cost: SysTick counts on an emulator, the DWT's cycles on silicon.
#include "core.h"
#include "hil/port.h"

#define SYSTICK_PERIOD (1u << 24)
#define SYSTICK_CORE_CLOCK 4u
#define SYSTICK_RUN_AND_INTERRUPT 3u
#define DEMCR_TRACE_ENABLE (1u << 24)
#define DWT_UNLOCK_KEY 0xC5ACCE55u

static hil_counter selected;
static volatile uint64_t total;
static volatile uint32_t last_cycles;

static void add_cycles(void) {
  uint32_t now = DWT_CYCCNT;
  total += now - last_cycles;
  last_cycles = now;
}

// Also extends the DWT's 32 bits, which a long kernel would wrap.
void hil_systick_handler(void) {
  if (selected == HIL_COUNTER_DWT)
    add_cycles();
  else
    total += SYSTICK_PERIOD;
}

void hil_counter_start(void) {
  if (selected == HIL_COUNTER_NONE) return;
  total = 0;
  SYST_CSR = SYSTICK_CORE_CLOCK;
  SYST_RVR = SYSTICK_PERIOD - 1;
  SYST_CVR = 0;
  SYST_CSR = SYSTICK_CORE_CLOCK | SYSTICK_RUN_AND_INTERRUPT;
  if (selected == HIL_COUNTER_DWT) last_cycles = DWT_CYCCNT;
}

uint64_t hil_counter_stop(void) {
  if (selected == HIL_COUNTER_NONE) return 0;
  SYST_CSR = SYSTICK_CORE_CLOCK;
  hil_barrier(); // A wrap that is still pending gets counted here.
  if (selected == HIL_COUNTER_DWT)
    add_cycles();
  else
    total += (SYSTICK_PERIOD - SYST_CVR) % SYSTICK_PERIOD;
  return total;
}

bool hil_counter_pause(void) {
  if (!(SYST_CSR & SYSTICK_RUN_AND_INTERRUPT)) return false;
  SYST_CSR = SYSTICK_CORE_CLOCK;
  hil_barrier();
  if (selected == HIL_COUNTER_DWT) add_cycles();
  return true;
}

void hil_counter_resume(bool was_running) {
  if (!was_running) return;
  if (selected == HIL_COUNTER_DWT) last_cycles = DWT_CYCCNT;
  SYST_CSR = SYSTICK_CORE_CLOCK | SYSTICK_RUN_AND_INTERRUPT;
}

uint32_t hil_counter_select(hil_counter counter) {
  bool present = counter == HIL_COUNTER_SYSTICK || (counter == HIL_COUNTER_DWT && HIL_MAINLINE);
  selected = present ? counter : HIL_COUNTER_NONE;
  if (selected == HIL_COUNTER_NONE) return 0;
  if (selected == HIL_COUNTER_DWT) {
    DCB_DEMCR |= DEMCR_TRACE_ENABLE;
    DWT_LAR = DWT_UNLOCK_KEY;
    DWT_CTRL |= 1;
  }
  return hil_counter_calibrate();
}
