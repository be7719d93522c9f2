// The pools that the linker left free, and the stack's high-water mark.
#include "core.h"
#include "hil/image.h"
#include "hil/log.h"
#include "hil/port.h"

#define MAX_POOLS 8
#define STACK_PAINT 0x5AC3A53Cu

static size_t taken[MAX_POOLS];

void hil_pools_release(void) {
  for (int pool = 0; pool < MAX_POOLS; pool++) taken[pool] = 0;
}

hil_span hil_pool_reserve(uint32_t pool, size_t size, bool rest) {
  HIL_REQUIRE(pool < hil_image_pool_count && pool < MAX_POOLS, "no pool %u", (unsigned)pool);
  uint8_t *start = hil_image_pools[pool].start + taken[pool];
  size_t room = hil_image_pools[pool].end - start;
  HIL_REQUIRE(size <= room, "%zu bytes do not fit the %zu left in pool %u", size, room,
              (unsigned)pool);
  if (rest) size = room;
  taken[pool] += HIL_ALIGN(size);
  return (hil_span){start, size};
}

static inline __attribute__((always_inline)) uint32_t *stack_pointer(void) {
  uint32_t *pointer;
  __asm__ volatile("mov %0, sp" : "=r"(pointer));
  return pointer;
}

// Asks anew for each word: the compiler may put this function's own pushes after the first answer.
void hil_stack_paint(void) {
  for (volatile uint32_t *word = hil_stack_guard; word < stack_pointer(); word++)
    *word = STACK_PAINT;
}

uint32_t hil_stack_used(void) {
  const uint32_t *word = hil_stack_bottom;
  while (word < hil_stack_top && *word == STACK_PAINT) word++;
  return (uint32_t)(hil_stack_top - word) * sizeof *word;
}

uint32_t hil_stack_size(void) { return (hil_stack_top - hil_stack_bottom) * sizeof(uint32_t); }

void hil_stack_note_overflow(void) { hil_stack_guard[0] = ~STACK_PAINT; }

bool hil_stack_overflowed(void) {
  for (const uint32_t *word = hil_stack_guard; word < hil_stack_bottom; word++)
    if (*word != STACK_PAINT) return true;
  return stack_pointer() < hil_stack_bottom;
}
