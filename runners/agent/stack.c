#include "stack.h"

#include "hil/guard.h"
#include "hil/log.h"
#include "hil/port.h"

#define PAINT 0x5AC3A53Cu
#define GUARD_WORDS (HIL_GUARD_BYTES / sizeof(uint32_t))

// The stack's lowest words are its guard zone. Null until the first paint.
static uint32_t *guard, *top;

static inline __attribute__((always_inline)) uint32_t *stack_pointer(void) {
  uint32_t *pointer = NULL;
#ifdef __thumb__
  __asm__ volatile("mov %0, sp" : "=r"(pointer));
#endif
  return pointer;
}

void hil_stack_paint(void) {
  uintptr_t lowest = (uintptr_t)hil_config->stack;
  if (!lowest || !stack_pointer()) return;
  HIL_REQUIRE((uintptr_t)stack_pointer() - lowest < hil_config->stack_size,
              "hil_agent_poll() does not run on the stack that hil_agent_init() was given");
  guard = (uint32_t *)((lowest + 3) & ~(uintptr_t)3);
  top = (uint32_t *)((lowest + hil_config->stack_size) & ~(uintptr_t)3);
  // Asks anew for each word: the compiler may put this function's pushes after the first answer.
  for (volatile uint32_t *word = guard; word < stack_pointer(); word++) *word = PAINT;
}

uint32_t hil_stack_used(void) {
  const uint32_t *word = guard;
  while (word != top && *word == PAINT) word++;
  return (uint32_t)((uintptr_t)top - (uintptr_t)word);
}

uint32_t hil_stack_size(void) {
  return guard ? (uint32_t)(top - guard - GUARD_WORDS) * sizeof *guard : 0;
}

bool hil_stack_overflowed(void) {
  for (unsigned at = 0; guard && at < GUARD_WORDS; at++)
    if (guard[at] != PAINT) return true;
  return false;
}
