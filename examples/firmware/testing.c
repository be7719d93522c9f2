// All that the application does for the agent.
#include <hil/agent.h>

#include "app.h"
#if __has_include("model/model.h") // From `et-hil export FILE --out model`.
#include "model/model.h"
#endif

static uint8_t memory[384 * 1024];

void testing_init(void) {
  static const hil_pool pool = {"dtcm", memory, sizeof memory};
  static hil_agent_config config = {
      .read = uart_read, .write = uart_write, .pools = &pool, .pool_count = 1};
  config.cycles = tick_cycles;
  config.stack = stack_bottom;
  config.stack_size = stack_top - stack_bottom;
#ifdef MODEL_PTE_BYTES
  static const hil_program model = {model_pte, MODEL_PTE_BYTES};
  config.programs = &model;
  config.program_count = 1;
#endif
  hil_agent_init(&config);
}

void testing_poll(void) { hil_agent_poll(); }

void testing_fault(const uint32_t *stacked) {
  hil_fault fault = {.exception = 3, .lr = stacked[5], .pc = stacked[6]};
  fault.cfsr = REGISTER(0xE000ED28);
  fault.bfar = REGISTER(0xE000ED38);
  hil_agent_report_fault(&fault);
}
