// Plays the driver and the port around the firmware's Ethos-U file, and prints what it sees.
// Arguments: the exponent of the NPU's MAC count, and the status that ethosu_init() returns.
#include "hil/guard.h"
#include "hil/log.h"
#include "hil/port.h"
#include "npu.h"
#include "pmu_ethosu.h"

#include <stdio.h>
#include <stdlib.h>

extern "C" unsigned char *ethosu_fast_scratch;
extern "C" size_t ethosu_fast_scratch_size;
extern "C" int __wrap_fprintf(FILE *, const char *, ...);

static int mac_exponent, init_status;
static ethosu_driver *driver;
static void (*interrupt)(void);
static bool pmu_on, counter_on;
static uint64_t counter = 999;

int ethosu_init(ethosu_driver *given, void *registers, const void *fast, size_t fast_size,
                uint32_t secure, uint32_t privileged) {
  driver = given;
  const bool shared = fast == ethosu_fast_scratch && fast_size == ethosu_fast_scratch_size;
  if (!shared || !fast != !fast_size || (uintptr_t)fast % 16) hil_fail("bad fast scratch");
  printf("init %p, fast scratch %zu, mode %u%u\n", registers, fast_size, secure, privileged);
  if (init_status) __wrap_fprintf(stderr, "E: wrong product %d\n", 7);
  return init_status;
}

void ethosu_get_hw_info(ethosu_driver *, ethosu_hw_info *info) {
  info->cfg.macs_per_cc = mac_exponent;
}

void ethosu_irq_handler(ethosu_driver *given) { puts(given == driver ? "handled" : "misrouted"); }

void ETHOSU_PMU_Enable(ethosu_driver *) { pmu_on = true; }
void ETHOSU_PMU_Disable(ethosu_driver *) { pmu_on = false; }
void ETHOSU_PMU_CYCCNT_Reset(ethosu_driver *) { counter = 0; }
void ETHOSU_PMU_CNTR_Enable(ethosu_driver *, uint32_t mask) { counter_on = mask >> 31; }
void ETHOSU_PMU_CNTR_Disable(ethosu_driver *, uint32_t) { counter_on = false; }
uint64_t ETHOSU_PMU_Get_CCNTR(ethosu_driver *) { return counter; }

void hil_guard(hil_area, uint8_t *data, size_t size) {
  if (data != ethosu_fast_scratch || size != ethosu_fast_scratch_size) hil_fail("bad guard");
}

void hil_irq_attach(uint32_t irq, void (*handler)(void)) {
  printf("irq %u\n", irq);
  interrupt = handler;
}

size_t hil_format(char *text, size_t capacity, const char *format, va_list args) {
  return vsnprintf(text, capacity, format, args);
}

void hil_log(const char *format, ...) {
  va_list args;
  va_start(args, format);
  vprintf(format, args);
  puts("");
  va_end(args);
}

void hil_fail(const char *format, ...) {
  va_list args;
  va_start(args, format);
  printf("failed: ");
  vprintf(format, args);
  va_end(args);
  exit(0);
}

static void infer(uint64_t cycles) {
  ethosu_inference_begin(driver, nullptr);
  if (pmu_on && counter_on) counter += cycles;
  interrupt();
  ethosu_inference_end(driver, nullptr);
}

int main(int, char **arguments) {
  mac_exponent = atoi(arguments[1]);
  init_status = atoi(arguments[2]);
  hil::npu_start();
  hil::npu_start();
  infer(5'000'000'000);
  infer(42);
  printf("cycles %llu\nports", (unsigned long long)hil::npu_cycles());
  for (int region = -1; region < 3; ++region) printf(" %u", ethosu_config_select(0, region));
}
