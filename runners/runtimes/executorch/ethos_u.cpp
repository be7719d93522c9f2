// Brings up the Ethos-U core driver, which ExecuTorch's delegate takes for granted. The HIL_NPU_*
// values come from the target. Link with --wrap for fprintf and ethosu_invoke_v3.
#include "hil/guard.h"
#include "hil/log.h"
#include "hil/port.h"
#include "npu.h"

#include <ethosu_driver.h>
#include <pmu_ethosu.h>

#include <stdio.h>
#include <stdlib.h>

// For a memory mode whose SRAM is a cache. These replace the delegate's weak, empty ones.
#if HIL_NPU_FAST_SCRATCH_BYTES
alignas(HIL_ALIGNMENT) static unsigned char room[HIL_GUARDED(HIL_NPU_FAST_SCRATCH_BYTES)]
    __attribute__((section(".npu_fast_scratch")));
static constexpr unsigned char *fast_scratch = room + HIL_GUARD_BYTES;
#else
static constexpr unsigned char *fast_scratch = nullptr;
#endif

extern "C" {
unsigned char *ethosu_fast_scratch = fast_scratch;
size_t ethosu_fast_scratch_size = HIL_NPU_FAST_SCRATCH_BYTES;
}

namespace {

ethosu_driver driver;
bool started;
uint64_t cycles;

void on_interrupt() { ethosu_irq_handler(&driver); }

struct Memory {
  uint64_t origin, size;
  constexpr bool holds(uint64_t address) const { return address - origin < size; }
};
constexpr Memory sram = {HIL_NPU_SRAM}, dram = {HIL_NPU_DRAM};

void set_timing_adapters() {
#ifdef HIL_NPU_TIMING_ADAPTERS
  constexpr size_t mode = 10, version = 14;
  constexpr uint32_t known_version = 0x1117, simple_mode = 1;
  static constexpr struct {
    uintptr_t base;
    uint32_t timing[8];
  } adapters[] = {HIL_NPU_TIMING_ADAPTERS};
  for (const auto &adapter : adapters) {
    auto *registers = reinterpret_cast<volatile uint32_t *>(adapter.base);
    if (registers[version] != known_version) { // As in an FVP's fast mode.
      hil_log("no timing adapter answers at 0x%x, so the NPU's cycles are not a real memory's",
              static_cast<unsigned>(adapter.base));
      continue;
    }
    for (size_t i = 0; i < 8; ++i) registers[i] = adapter.timing[i];
    registers[mode] = simple_mode;
  }
#endif
}

} // namespace

void hil::npu_start() {
  if (!started) {
    set_timing_adapters();
    constexpr uint32_t secure = 1, privileged = 1;
    const int status =
        ethosu_init(&driver, reinterpret_cast<void *>(HIL_NPU_BASE), ethosu_fast_scratch,
                    ethosu_fast_scratch_size, secure, privileged);
    HIL_REQUIRE(status == 0, "the Ethos-U driver found no NPU of its kind at 0x%x",
                static_cast<unsigned>(HIL_NPU_BASE));
    hil_irq_attach(HIL_NPU_IRQ, on_interrupt);
    started = true;
  }
  if (ethosu_fast_scratch)
    hil_guard(HIL_AREA_FAST_SCRATCH, ethosu_fast_scratch, ethosu_fast_scratch_size);
  ethosu_hw_info hardware;
  ethosu_get_hw_info(&driver, &hardware);
  const unsigned macs = 1u << hardware.cfg.macs_per_cc;
  HIL_REQUIRE(macs == HIL_NPU_MACS, "the NPU has %u MACs, but the target says %u", macs,
              static_cast<unsigned>(HIL_NPU_MACS));
}

uint64_t hil::npu_cycles() { return cycles; }

// The driver resets the NPU before each inference, so the counter is set up every time.
void ethosu_inference_begin(ethosu_driver *npu, void *) {
  ETHOSU_PMU_Enable(npu);
  ETHOSU_PMU_PMCCNTR_CFG_Set_Stop_Event(npu, ETHOSU_PMU_NPU_IDLE);
  ETHOSU_PMU_PMCCNTR_CFG_Set_Start_Event(npu, ETHOSU_PMU_NPU_ACTIVE);
  ETHOSU_PMU_CYCCNT_Reset(npu);
  ETHOSU_PMU_CNTR_Enable(npu, ETHOSU_PMU_CCNT_Msk);
}

void ethosu_inference_end(ethosu_driver *npu, void *) {
  cycles += ETHOSU_PMU_Get_CCNTR(npu);
  ETHOSU_PMU_CNTR_Disable(npu, ETHOSU_PMU_CCNT_Msk);
  ETHOSU_PMU_Disable(npu);
}

// Which bus port serves each kind of data. The driver's defaults suit one memory mode only.
// After the weights come scratch, fast scratch and, with a newer delegate, inputs, outputs and
// state.
extern "C" unsigned int ethosu_config_select(uint64_t address, int region) {
  if (region < 1) return region ? HIL_NPU_COMMAND_PORT : HIL_NPU_WEIGHT_PORT;
  return !address || sram.holds(address) ? HIL_NPU_SRAM_PORT : HIL_NPU_DRAM_PORT;
}

extern "C" decltype(ethosu_invoke_v3) __real_ethosu_invoke_v3;

// It returns an error and does not fail the request, so that the delegate releases the NPU.
extern "C" int __wrap_ethosu_invoke_v3(ethosu_driver *npu, const void *commands, int size,
                                       uint64_t *regions, const size_t *sizes, int count,
                                       void *argument) {
  for (int region = 1; region < count; ++region) {
    const uint64_t address = regions[region];
    if (!address || sram.holds(address) || dram.holds(address)) continue;
    hil_log("the NPU cannot reach its region %d at 0x%x", region, static_cast<unsigned>(address));
    return -1;
  }
  return __real_ethosu_invoke_v3(npu, commands, size, regions, sizes, count, argument);
}

// The driver's own semaphores wait in WFE, where the core's cycle counter stands still.
void *ethosu_semaphore_create() { return calloc(1, sizeof(uint32_t)); }

void ethosu_semaphore_destroy(void *semaphore) { free(semaphore); }

int ethosu_semaphore_take(void *semaphore, uint64_t timeout) {
  auto *count = static_cast<uint32_t *>(semaphore);
  while (!__atomic_load_n(count, __ATOMIC_ACQUIRE))
    if (!timeout) return -1;
  __atomic_fetch_sub(count, 1, __ATOMIC_RELAXED);
  return 0;
}

int ethosu_semaphore_give(void *semaphore) {
  __atomic_fetch_add(static_cast<uint32_t *>(semaphore), 1, __ATOMIC_RELEASE);
  return 0;
}

// The driver reports its errors with fprintf.
extern "C" int __wrap_fprintf(FILE *, const char *format, ...) {
  char line[160];
  va_list args;
  va_start(args, format);
  size_t length = hil_format(line, sizeof line, format, args);
  va_end(args);
  if (length && line[length - 1] == '\n') line[--length] = '\0';
  hil_log("%s", line);
  return static_cast<int>(length);
}
