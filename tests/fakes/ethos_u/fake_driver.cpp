// Plays the driver and the port around the firmware's Ethos-U file, and prints what it sees.
// Arguments: the exponent of the NPU's MAC count, the status that ethosu_init() returns, the timing
// adapters' version, and the addresses of regions 1 and up.
#include "hil/guard.h"
#include "hil/log.h"
#include "hil/port.h"
#include "npu.h"
#include "pmu_ethosu.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

extern "C" unsigned char *ethosu_fast_scratch;
extern "C" size_t ethosu_fast_scratch_size;
extern "C" int __wrap_fprintf(FILE *, const char *, ...);
extern "C" decltype(ethosu_invoke_v3) __wrap_ethosu_invoke_v3;

static int mac_exponent, init_status;
static ethosu_driver *driver;
static void (*interrupt)(void);
static bool pmu_on, counter_on;
static uint64_t counter = 999;
static ethosu_pmu_event_type start_event, stop_event;
static void *finished;

int ethosu_init(ethosu_driver *given, void *registers, const void *fast, size_t fast_size,
                uint32_t secure, uint32_t privileged) {
  driver = given;
  finished = ethosu_semaphore_create();
  const bool shared = fast == ethosu_fast_scratch && fast_size == ethosu_fast_scratch_size;
  if (!shared || !fast != !fast_size || (uintptr_t)fast % 16) hil_fail("bad fast scratch");
  printf("init %p, fast scratch %zu, mode %u%u\n", registers, fast_size, secure, privileged);
  if (init_status) __wrap_fprintf(stderr, "E: wrong product %d\n", 7);
  return init_status;
}

void ethosu_get_hw_info(ethosu_driver *, ethosu_hw_info *info) {
  info->cfg.macs_per_cc = mac_exponent;
}

void ethosu_irq_handler(ethosu_driver *given) {
  puts(given == driver ? "handled" : "misrouted");
  ethosu_semaphore_give(finished);
}

void ETHOSU_PMU_Enable(ethosu_driver *) { pmu_on = true; }
void ETHOSU_PMU_Disable(ethosu_driver *) { pmu_on = false; }
void ETHOSU_PMU_CYCCNT_Reset(ethosu_driver *) { counter = 0; }
void ETHOSU_PMU_CNTR_Enable(ethosu_driver *, uint32_t mask) { counter_on = mask >> 31; }
void ETHOSU_PMU_CNTR_Disable(ethosu_driver *, uint32_t) { counter_on = false; }
void ETHOSU_PMU_PMCCNTR_CFG_Set_Start_Event(ethosu_driver *, ethosu_pmu_event_type event) {
  start_event = event;
}
void ETHOSU_PMU_PMCCNTR_CFG_Set_Stop_Event(ethosu_driver *, ethosu_pmu_event_type event) {
  stop_event = event;
}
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
  const bool counts_idling =
      start_event != ETHOSU_PMU_NPU_ACTIVE || stop_event != ETHOSU_PMU_NPU_IDLE;
  if (pmu_on && counter_on) counter += cycles + (counts_idling ? 1000 : 0);
  interrupt();
  ethosu_semaphore_take(finished, UINT64_MAX);
  ethosu_inference_end(driver, nullptr);
}

extern "C" int __real_ethosu_invoke_v3(ethosu_driver *, const void *, int, uint64_t *regions,
                                       const size_t *, int count, void *) {
  printf("ports %u", ethosu_config_select(0, -1));
  for (int at = 0; at < count; ++at) printf(" %u", ethosu_config_select(regions[at], at));
  return 0;
}

int main(int count, char **arguments) {
  mac_exponent = atoi(arguments[1]);
  init_status = atoi(arguments[2]);
  // Where a Corstone-300 and a Corstone-320 have their adapters.
  constexpr size_t span = 0x3000, step = 0x200 / 4, mode = 10, version = 14;
  auto *bus = static_cast<uint32_t *>(
      mmap(reinterpret_cast<void *>(HIL_NPU_BASE), span, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  for (size_t at = 0; at < span / 4; at += step)
    bus[at + version] = strtoul(arguments[3], nullptr, 0);
  hil::npu_start();
  hil::npu_start();
  for (uint32_t *adapter = bus; adapter < bus + span / 4; adapter += step) {
    if (!adapter[mode]) continue;
    printf("adapter %p:", static_cast<void *>(adapter));
    for (int i = 0; i < 8; ++i) printf(" %u", adapter[i]);
    puts("");
  }
  infer(5'000'000'000);
  infer(42);
  if (ethosu_semaphore_take(finished, 0) != -1) hil_fail("it took what was not given");
  printf("cycles %llu\n", (unsigned long long)hil::npu_cycles());
  uint64_t regions[8] = {};
  for (int at = 4; at < count; ++at) regions[at - 3] = strtoul(arguments[at], nullptr, 0);
  if (__wrap_ethosu_invoke_v3(driver, nullptr, 0, regions, nullptr, count - 3, nullptr))
    puts("the driver was not entered");
}
