// A job's buffers, one after another in the pools that the agent was given.
#include "hil/log.h"
#include "hil/port.h"

static size_t taken[HIL_MAX_POOLS];

void hil_pools_release(void) {
  for (int pool = 0; pool < HIL_MAX_POOLS; pool++) taken[pool] = 0;
}

hil_span hil_pool_reserve(uint32_t pool, size_t size, bool rest) {
  HIL_REQUIRE(pool < hil_config->pool_count && pool < HIL_MAX_POOLS, "no pool %u", (unsigned)pool);
  hil_span whole = hil_pool_span(&hil_config->pools[pool]);
  uint8_t *start = whole.data + taken[pool];
  size_t room = whole.size - taken[pool];
  HIL_REQUIRE(size <= room, "%zu bytes do not fit the %zu left in pool %u", size, room,
              (unsigned)pool);
  if (rest) size = room;
  taken[pool] += HIL_ALIGN(size);
  return (hil_span){start, size};
}
