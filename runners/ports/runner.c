// Our own application: it does nothing but poll the agent, over a link whose reads wait.
#include "../agent/stack.h"
#include "hil/image.h"
#include "hil/port.h"

void hil_runner_open(void *stack, size_t stack_size) {
  static hil_agent_config config = {.read = hil_link_read, .write = hil_link_write};
  config.pools = hil_image_pools(&config.pool_count);
  config.stack = stack;
  config.stack_size = stack_size;
  hil_link_open();
  hil_agent_init(&config);
  hil_stack_paint();
}

void hil_runner_serve(void) {
  while (hil_agent_poll()) continue;
  hil_link_close();
}

// The host may have missed the report of a failure, so the agent goes on repeating it.
void hil_halt(void) { hil_runner_serve(); }
